package traffic

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/internal/kube/admissions"
)

// event is a line of an audit log, about a Pod. Status is the members of its responseStatus.
func event(second int, verb, subresource, status string) string {
	return fmt.Sprintf(`{"apiVersion":"audit.k8s.io/v1","kind":"Event","auditID":"e%d","stage":"ResponseComplete","verb":%q,`+
		`"stageTimestamp":"2027-01-04T09:00:0%[1]d.000000Z","objectRef":{"apiVersion":"v1","resource":"pods","name":"web","subresource":%[3]q},`+
		`"responseStatus":{%s},"responseObject":{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web"}}}`+"\n", second, verb, subresource, status)
}

func TestAuditEventsBecomeAdmissions(t *testing.T) {
	for name, c := range map[string]struct{ line, want string }{
		"a create":                 {event(1, "create", "", `"code":201`), "CREATE allowed=true complete=true"},
		"an apply of a new object": {event(1, "patch", "", `"code":201`), "CREATE allowed=true complete=true"},
		"an update":                {event(1, "patch", "", `"code":200`), "UPDATE allowed=true complete=false"},
		"an exec":                  {event(1, "get", "exec", `"code":101`), "CONNECT allowed=true complete=false"},
		"a denial":                 {event(1, "create", "", `"code":403,"message":"admission webhook \"a\" denied it"`), "CREATE allowed=false complete=true"},
		"a conflict":               {event(1, "create", "", `"code":409`), errNotAdmitted.Error()},
		"a read":                   {event(1, "get", "", `"code":200`), errNotAdmitted.Error()},
	} {
		entry, err := parse([]byte(c.line))
		got := fmt.Sprint(err)
		if err == nil {
			operation := admissions.OperationName(entry.Admission.GetOperation())
			got = fmt.Sprintf("%s allowed=%t complete=%t", operation, entry.Decision.GetAllowed(), entry.Incomplete == "")
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestLogsAreMergedByTime(t *testing.T) {
	created := func(second int) string { return event(second, "create", "", `"code":201`) }
	var zipped bytes.Buffer
	zipper, folder := gzip.NewWriter(&zipped), t.TempDir()
	_, err := zipper.Write([]byte(created(2) + created(5)))
	if err := errors.Join(err, zipper.Close(),
		os.WriteFile(filepath.Join(folder, "a.log.gz"), zipped.Bytes(), 0o600),
		os.WriteFile(filepath.Join(folder, "b.log"), []byte(created(1)+event(3, "get", "", `"code":200`)+created(4)+created(6)[:40]), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	logs := Logs{Paths: []string{folder, "-"}, Stdin: strings.NewReader(created(3))}
	var ids []string
	for entry, err := range logs.Entries() {
		if err != nil {
			t.Fatal(err)
		}
		ids = append(ids, entry.Decision.GetId())
	}
	if !slices.Equal(ids, []string{"e1", "e2", "e3", "e4", "e5"}) || logs.Skipped != (Skipped{Unreadable: 1, AuditEvents: 1}) {
		t.Errorf("got %v, and skipped %+v", ids, logs.Skipped)
	}
}
