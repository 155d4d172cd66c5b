package library

import (
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types/ref"
)

const (
	// maxCertificateBytes is far past a real one. Writing a large number in decimal takes more than linear time.
	maxCertificateBytes = 32 << 10
	// toParseCertificate is for each byte.
	toParseCertificate = 0.5
)

var decodeCertificate = decoder("x509.decode", cel.StringType, cel.MapType(cel.StringType, cel.DynType), parseCertificate,
	func(args []ref.Val) float64 { return float64(len(bytesOf(args[0]))) * toParseCertificate })

// parseCertificate gives the fields of Go's own types, by their names.
func parseCertificate(text string) (ref.Val, error) {
	block, _ := pem.Decode([]byte(text))
	switch {
	case block == nil:
		return nil, errors.New("there is no PEM block")
	case len(block.Bytes) > maxCertificateBytes:
		return nil, errors.New("the limit for a certificate is 32 KiB")
	case block.Type == "CERTIFICATE REQUEST":
		request, err := x509.ParseCertificateRequest(block.Bytes)
		if err != nil {
			return nil, err
		}
		return fieldsOf(request, request.PublicKey)
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, err
	}
	return fieldsOf(certificate, certificate.PublicKey, "Subject")
}

func fieldsOf[T x509.Certificate | x509.CertificateRequest](parsed *T, publicKey any, without ...string) (ref.Val, error) {
	key, isRSA := publicKey.(*rsa.PublicKey)
	if !isRSA {
		return nil, errors.New("the public key is not RSA")
	}
	text, err := json.Marshal(parsed)
	if err != nil {
		return nil, err
	}
	// The modulus fits no double, so the key is not decoded.
	var decoded map[string]json.RawMessage
	if err := json.Unmarshal(text, &decoded); err != nil {
		return nil, err
	}
	for _, name := range without {
		delete(decoded, name)
	}
	decoded["PublicKey"], _ = json.Marshal(map[string]any{"N": key.N.String(), "E": key.E}) // Both always encode.
	if text, err = json.Marshal(decoded); err != nil {
		return nil, err
	}
	return parseJSON(string(text))
}
