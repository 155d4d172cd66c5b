package report

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/gavel-policy/gavel/internal/kube/severity"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

const sarifSchema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

type sarifLog struct {
	Schema  string     `json:"$schema"`
	Version string     `json:"version"`
	Runs    []sarifRun `json:"runs"`
}

type sarifRun struct {
	Tool struct {
		Driver struct {
			Name  string      `json:"name"`
			Rules []sarifRule `json:"rules"`
		} `json:"driver"`
	} `json:"tool"`
	Invocations []sarifInvocation `json:"invocations"`
	Results     []sarifResult     `json:"results"`
	Properties  map[string]string `json:"properties"`
}

type sarifRule struct {
	ID               string       `json:"id"`
	ShortDescription sarifMessage `json:"shortDescription"`
	FullDescription  sarifMessage `json:"fullDescription"`
	Help             sarifMessage `json:"help"`
	HelpURI          string       `json:"helpUri,omitempty"`
}

type sarifInvocation struct {
	Successful    bool                `json:"executionSuccessful"`
	Notifications []sarifNotification `json:"toolExecutionNotifications,omitempty"`
}

type sarifNotification struct {
	Level     string          `json:"level"`
	Message   sarifMessage    `json:"message"`
	Locations []sarifLocation `json:"locations,omitempty"`
}

type sarifResult struct {
	RuleID    string `json:"ruleId"`
	RuleIndex int    `json:"ruleIndex"`
	sarifNotification
	Suppressions []sarifSuppression `json:"suppressions,omitempty"`
	Properties   map[string]string  `json:"properties"`
}

type sarifSuppression struct {
	Kind          string `json:"kind"`
	Justification string `json:"justification"`
}

type sarifMessage struct {
	Text string `json:"text"`
}

type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region"`
	} `json:"physicalLocation"`
}

var sarifLevels = map[severity.Level]string{
	severity.Deny: "error", severity.Unknown: "warning", severity.Warn: "warning", severity.Audit: "note", severity.Excused: "note",
}

func (r *Report) sarif() sarifLog {
	run := sarifRun{Properties: map[string]string{"revision": r.Revision}}
	run.Tool.Driver.Name = "gavel"
	rules, ruleIndexes := []sarifRule{}, map[string]int{}
	for i := range r.Results {
		result := &r.Results[i]
		for _, finding := range result.Findings {
			index, known := ruleIndexes[finding.Rule]
			if !known {
				index, ruleIndexes[finding.Rule] = len(rules), len(rules)
				rules = append(rules, sarifRuleOf(&finding))
			}
			run.Results = append(run.Results, sarifFinding(result, &finding, index))
		}
	}
	run.Tool.Driver.Rules = rules
	notifications := append(sarifNotices("error", r.Errors), sarifNotices("warning", r.Warnings)...)
	run.Invocations = []sarifInvocation{{!r.Incomplete(), notifications}}
	return sarifLog{sarifSchema, "2.1.0", []sarifRun{run}}
}

// sarifRuleOf fills in the descriptions that GitHub's code scanning requires.
func sarifRuleOf(finding *Finding) sarifRule {
	link := webLink(finding.HelpURL)
	return sarifRule{
		ID: finding.Rule, HelpURI: link,
		ShortDescription: sarifText(finding.Rule),
		FullDescription:  sarifText("The admission rule " + finding.Rule + "."),
		Help:             sarifText("See " + cmp.Or(link, "the output of gavel check --explain")),
	}
}

func sarifFinding(result *Result, finding *Finding, ruleIndex int) sarifResult {
	level := finding.Severity()
	converted := sarifResult{
		RuleID: finding.Rule, RuleIndex: ruleIndex,
		sarifNotification: sarifNotification{
			Level:   sarifLevels[level],
			Message: sarifText(result.Title() + ": " + finding.Detail()),
			// Code scanning refuses a result without a file, so an object in a cluster goes by its path there.
			Locations: sarifPlace(cmp.Or(result.File, strings.TrimPrefix(result.Source, "/")), cmp.Or(finding.Line, result.Line)),
		},
		Properties: map[string]string{"code": finding.Code, "field": finding.Field, "outcome": string(level)},
	}
	if level == severity.Excused {
		converted.Suppressions = []sarifSuppression{{"external", finding.Remarks()}}
	}
	return converted
}

func sarifNotices(level string, notices []Notice) (notifications []sarifNotification) {
	for _, notice := range notices {
		notifications = append(notifications, sarifNotification{level, sarifText(notice.Message), sarifPlace(notice.File, notice.Line)})
	}
	return notifications
}

// sarifText breaks up "[text](target)", which SARIF takes for a link even in plain text.
func sarifText(text string) sarifMessage {
	return sarifMessage{strings.ReplaceAll(plaintext.Line(text), "](", "] (")}
}

func sarifPlace(file string, line int) []sarifLocation {
	if file == "" {
		return nil
	}
	var location sarifLocation
	location.Physical.Artifact.URI = fileURI(file)
	location.Physical.Region.StartLine = max(line, 1)
	return []sarifLocation{location}
}

// fileURI is relative for a file below the working directory, which lets a consumer find it in the repository.
func fileURI(file string) string {
	if directory, err := os.Getwd(); err == nil && filepath.IsAbs(file) {
		if relative, err := filepath.Rel(directory, file); err == nil && filepath.IsLocal(relative) {
			file = relative
		}
	}
	uri := url.URL{Path: filepath.ToSlash(filepath.Clean(file))}
	if filepath.IsAbs(file) {
		uri.Scheme = "file"
	}
	return uri.String()
}

// webLink returns a rule's help address if it is safe to offer as a link.
func webLink(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return ""
	}
	return parsed.String()
}
