// Command go asks Gavel whether a manifest would be admitted: go run . ADDRESS CA_FILE TOKEN_FILE MANIFEST
package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"log"
	"os"

	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/clients/gavel"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: ADDRESS CA_FILE TOKEN_FILE MANIFEST")
	}
	decision, err := ask(context.Background(), os.Args[1], os.Args[2], os.Args[3], os.Args[4])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(decision.GetVerdict())
	for _, finding := range decision.GetFindings() {
		fmt.Printf("%s: %q\n", finding.GetRule(), finding.GetMessage())
	}
}

func ask(ctx context.Context, address, caFile, tokenFile, manifestFile string) (*gavelv1.Decision, error) {
	manifest, err := os.ReadFile(manifestFile)
	if err == nil {
		manifest, err = yaml.YAMLToJSON(manifest)
	}
	if err != nil {
		return nil, err
	}
	roots, err := cert.NewPool(caFile)
	if err != nil {
		return nil, err
	}
	connection, err := gavel.Dial(address, gavel.DialOptions{TLS: &tls.Config{RootCAs: roots}, TokenFile: tokenFile})
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	response, err := connection.Decide(ctx, &gavelv1.DecideRequest{
		Manifest:  true,
		Admission: &gavelv1.Admission{Object: gavelv1.JSONObject(string(manifest))},
	})
	return response.GetDecision(), err
}
