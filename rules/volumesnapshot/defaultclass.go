package volumesnapshot

import (
	"fmt"
	"slices"

	"github.com/gavel-policy/gavel/rules"
)

func (k kind) defaultField() string { return "metadata.annotations[" + k.defaultAnnotation + "]" }

func (k kind) isDefault(class *rules.Object) bool {
	return class.Text("metadata", "annotations", k.defaultAnnotation) == "true"
}

// claim settles a race between two new defaults, neither of which a cache shows yet.
func (k kind) claim(class *rules.Object) rules.Claim {
	return rules.Claim{Domain: k.Name, Value: class.Text("driver"), Field: k.defaultField(), Optional: true}
}

// defaultClassReads index on the annotation, so that an answer holds about one class for each
// driver however many classes there are.
func (k kind) defaultClassReads() (reads []rules.Read) {
	for _, version := range k.versions() {
		reads = append(reads, rules.Read{Kind: k.Kind.WithVersion(version), Indexes: []string{k.defaultField()}, Fields: []string{"driver"}})
	}
	return reads
}

// checkDefaultClass refuses a class that becomes the default of a driver that has one.
func (k kind) checkDefaultClass(request *rules.Request) (rules.Result, error) {
	class, driver := request.Object, request.Object.Text("driver")
	if !k.isDefault(class) || k.isDefault(request.OldObject) && request.OldObject.Text("driver") == driver {
		return rules.Result{}, nil
	}
	// The request's own version is the one that is sure to be served.
	defaults, err := request.Find(rules.Query{
		Kind:   k.Kind.WithVersion(request.Target.Resource.Version),
		Having: rules.PathMatch{Path: k.defaultField(), Values: []string{"true"}},
	})
	if err != nil {
		return rules.Result{}, err
	}
	var rivals []string
	for _, other := range defaults {
		if other.Text("driver") == driver && other.Name() != class.Name() {
			rivals = append(rivals, other.Name())
		}
	}
	result := rules.Result{Claims: []rules.Claim{k.claim(class)}}
	if len(rivals) > 0 {
		message := fmt.Sprintf("default %s %q already exists for driver %q", k.Kind.Kind, slices.Min(rivals), driver)
		result.Findings = []rules.Finding{{Code: "Forbidden", Field: k.defaultField(), Message: message}}
	}
	return result, nil
}
