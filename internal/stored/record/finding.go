package record

import (
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// storedFinding has the gRPC API's JSON form, less the evidence and the label. It is spelt out because protojson
// would be the largest cost of logging a denial.
type storedFinding struct {
	Rule      string   `json:"rule,omitzero"`
	Code      string   `json:"code,omitzero"`
	Field     string   `json:"field,omitzero"`
	Message   string   `json:"message,omitzero"`
	Actions   []string `json:"actions,omitzero"`
	Failed    bool     `json:"failed,omitzero"`
	Unknown   bool     `json:"unknown,omitzero"`
	Excuse    string   `json:"excuse,omitzero"`
	Exception string   `json:"exception,omitzero"`
	Reason    string   `json:"reason,omitzero"`
	HelpURL   string   `json:"helpUrl,omitzero"`
	Binding   string   `json:"binding,omitzero"`
}

func storeFindings(findings []*gavelv1.Finding) (stored []storedFinding) {
	for _, f := range findings {
		one := storedFinding{
			Rule: f.GetRule(), Code: f.GetCode(), Field: f.GetField(), Message: f.GetMessage(), Failed: f.GetFailed(), Unknown: f.GetUnknown(),
			Exception: f.GetException(), Reason: f.GetReason(), HelpURL: f.GetHelpUrl(), Binding: f.GetBinding(),
		}
		for _, action := range f.GetActions() {
			one.Actions = append(one.Actions, gavelv1.Action_name[int32(action)])
		}
		if f.GetExcuse() != gavelv1.Excuse_EXCUSE_UNSPECIFIED {
			one.Excuse = gavelv1.Excuse_name[int32(f.GetExcuse())]
		}
		stored = append(stored, one)
	}
	return stored
}

func loadFindings(stored []storedFinding) (findings []*gavelv1.Finding) {
	for _, f := range stored {
		one := &gavelv1.Finding{
			Rule: f.Rule, Code: f.Code, Field: f.Field, Message: f.Message, Failed: f.Failed, Unknown: f.Unknown,
			Excuse: gavelv1.Excuse(gavelv1.Excuse_value[f.Excuse]), Exception: f.Exception, Reason: f.Reason, HelpUrl: f.HelpURL, Binding: f.Binding,
		}
		for _, action := range f.Actions {
			one.Actions = append(one.Actions, gavelv1.Action(gavelv1.Action_value[action]))
		}
		findings = append(findings, one)
	}
	return findings
}
