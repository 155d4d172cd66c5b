// Package timestamp reads the times that users write, so that every file and flag takes the same ones.
package timestamp

import "time"

// Parse takes a time with its zone in RFC 3339. A space may stand for the T, as YAML libraries write it.
func Parse(text string) (_ time.Time, isTime bool) {
	for _, layout := range []string{time.RFC3339, time.DateTime + "Z07:00"} {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed, true
		}
	}
	return time.Time{}, false
}

// ParseOrDate also takes a date, for its first instant in UTC.
func ParseOrDate(text string) (_ time.Time, isTime bool) {
	if date, err := time.Parse(time.DateOnly, text); err == nil {
		return date, true
	}
	return Parse(text)
}
