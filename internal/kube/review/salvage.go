package review

import "github.com/go-json-experiment/json/jsontext"

// maxSalvagedBytes is well above the length of a uid or an apiVersion.
const maxSalvagedBytes = 256

// Salvage finds the apiVersion and the uid of a review that is broken, too deep or too large to
// parse. Without them the API server takes a denial for a failed call, which a failure policy of
// Ignore admits. It follows only quotes and brackets, in constant memory. The zero value is ready.
type Salvage struct {
	apiVersion, uid string

	depth             int
	inString, escaped bool
	// literal is the start of the last string, quotes included.
	literal []byte
	// keys are the current members at depths 1 and 2.
	keys [2]string
	// afterColon means that the next string is a value.
	afterColon bool
}

// Write scans the next part of the review. It never fails.
func (s *Salvage) Write(part []byte) (int, error) {
	if s.uid != "" && s.apiVersion != "" {
		return len(part), nil
	}
	for _, c := range part {
		if s.inString {
			s.continueString(c)
			continue
		}
		switch c {
		case '"':
			s.inString, s.literal = true, append(s.literal[:0], c)
		case ':':
			s.afterColon = true
		case ',':
			s.afterColon = false
		case '{', '[':
			s.depth++
			s.afterColon = false
		case '}', ']':
			s.depth--
		}
	}
	return len(part), nil
}

func (s *Salvage) continueString(c byte) {
	inEnvelope := s.depth == 1 || s.depth == 2
	if inEnvelope && len(s.literal) < maxSalvagedBytes {
		s.literal = append(s.literal, c)
	}
	s.inString = s.escaped || c != '"'
	s.escaped = !s.escaped && c == '\\'
	if s.inString || !inEnvelope {
		return
	}
	text, err := jsontext.AppendUnquote(nil, s.literal)
	switch {
	case !s.afterColon:
		s.keys[s.depth-1] = string(text)
	case err != nil:
	case s.depth == 1 && s.keys[0] == "apiVersion":
		s.apiVersion = string(text)
	case s.depth == 2 && s.keys == [2]string{"request", "uid"} && s.uid == "":
		s.uid = string(text)
	}
}

// Review returns what has been found so far. The version is V1 unless the text names V1beta1.
func (s *Salvage) Review() Review {
	if s.apiVersion == V1beta1 {
		return Review{APIVersion: V1beta1, UID: s.uid}
	}
	return Review{APIVersion: V1, UID: s.uid}
}
