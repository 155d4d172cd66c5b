package record

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	admissionv1 "k8s.io/api/admission/v1"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// storedRecord is a line. Append writes the members that hold objects by itself.
type storedRecord struct {
	Format    string                        `json:"format"`
	Version   int                           `json:"version"`
	ID        string                        `json:"id"`
	Time      time.Time                     `json:"time"`
	Revision  string                        `json:"revision"`
	Phase     string                        `json:"phase"`
	Final     bool                          `json:"final,omitzero"`
	Redacted  []Part                        `json:"redacted,omitempty"`
	Rules     []Rule                        `json:"rules,omitempty"`
	Decision  storedDecision                `json:"decision"`
	Admission *admissionv1.AdmissionRequest `json:"admission,omitzero"`
	Facts     []storedFact                  `json:"facts,omitzero"`
}

type storedDecision struct {
	Verdict          string                     `json:"verdict"`
	Allowed          bool                       `json:"allowed"`
	Findings         []storedFinding            `json:"findings,omitzero"`
	Patch            jsontext.Value             `json:"patch,omitzero"`
	Charges          []message[*gavelv1.Charge] `json:"charges,omitzero"`
	Claims           []message[*gavelv1.Claim]  `json:"claims,omitzero"`
	AuditAnnotations map[string]string          `json:"auditAnnotations,omitempty"`
}

// storedFact has either Unavailable or Items.
type storedFact struct {
	Query         message[*gavelv1.Query]       `json:"query"`
	Unavailable   message[*gavelv1.Unavailable] `json:"unavailable,omitzero"`
	ClusterScoped bool                          `json:"clusterScoped,omitzero"`
	Fields        []string                      `json:"fields,omitempty"`
	Redacted      bool                          `json:"redacted,omitzero"`
	Items         []jsontext.Value              `json:"items,omitzero"`
}

// message is stored as in the JSON form of the gRPC API, which is just as fixed.
type message[M proto.Message] struct{ value M }

func (m message[M]) MarshalJSON() ([]byte, error) { return protojson.Marshal(m.value) }

func (m *message[M]) UnmarshalJSON(text []byte) error {
	m.value, _ = m.value.ProtoReflect().New().Interface().(M)
	return protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(text, m.value)
}

func wrap[M proto.Message](values []M) (messages []message[M]) {
	for _, value := range values {
		messages = append(messages, message[M]{value})
	}
	return messages
}

func unwrap[M proto.Message](messages []message[M]) (values []M) {
	for _, message := range messages {
		values = append(values, message.value)
	}
	return values
}
