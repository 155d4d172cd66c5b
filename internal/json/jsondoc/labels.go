package jsondoc

// Labels lets a label selector read an object of strings without copying it.
type Labels Value

// Has reports whether the label exists.
func (l Labels) Has(key string) bool { return Value(l).Member(key).Kind() != Absent }

// Get returns the label's value.
func (l Labels) Get(key string) string { return Value(l).Member(key).Text() }

// Lookup returns the label's value and whether it exists.
func (l Labels) Lookup(key string) (string, bool) {
	value := Value(l).Member(key)
	return value.Text(), value.Kind() != Absent
}
