package storage

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestATombstoneLastsItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tombstones := NewTombstones(time.Minute)
		tombstones.Add("first")
		for _, want := range []bool{true, false} {
			time.Sleep(40 * time.Second)
			if tombstones.Add(""); tombstones.Has("first") != want || tombstones.Has("") {
				t.Errorf("want %v for the object, and never a tombstone with no UID", want)
			}
		}
	})
}

func TestAListedObjectGetsItsOwnType(t *testing.T) {
	for _, c := range []struct {
		text    string
		content bool
		want    string
	}{
		{`{"metadata":{"name":"a"},"n":9007199254740993}`, true, `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"a"},"n":9007199254740993}`},
		{`{"kind":"PartialObjectMetadata","metadata":{"name":"a","managedFields":[{}]}}`, false, `{"kind":"Namespace","apiVersion":"v1","metadata":{"name":"a"}}`},
	} {
		if got, err := decode(Namespaces, []byte(c.text), c.content); got.JSON != c.want || got.Name != "a" || err != nil {
			t.Errorf("%s: got %s and %v", c.text, got.JSON, err)
		}
	}
}
