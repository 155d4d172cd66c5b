package factquery

import (
	"slices"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// FieldsRead lists the paths that the reads may look at in the answer to a query, and reports whether
// any of them covers it. Nil stands for whole objects.
func FieldsRead(reads []*gavelv1.Read, query *gavelv1.Query) (fields []string, covered bool) {
	for _, read := range reads {
		if !Covers(read, query) {
			continue
		}
		if len(read.GetFields()) == 0 {
			return nil, true
		}
		fields = append(append(fields, read.GetFields()...), read.GetIndexes()...)
	}
	slices.Sort(fields)
	return slices.Compact(fields), fields != nil
}

// ProjectionOf keeps the fields. One that does not parse is taken for a key, and so includes only itself.
func ProjectionOf(fields []string) (paths Projection) {
	for _, field := range fields {
		path, err := fieldpath.Parse(field)
		if err != nil || len(path) == 0 {
			path = fieldpath.Path{field}
		}
		paths = append(paths, path)
	}
	return paths
}
