package quotaapi

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// ListNamespacesAnnotation chooses Status.Namespaces if it is "true", and Status.PackedNamespaces if it is "false".
const ListNamespacesAnnotation = "gavel.dev/list-namespaces"

const maxUnpackedBytes = 64 << 20

// PackedNamespaces is each namespace's usage as one string: a JSON map from its name to what it uses,
// gzipped, in base64. On every write to a quota, the API server walks each entry of a list many times over.
type PackedNamespaces struct {
	text   string
	unpack func() (map[string]json.RawMessage, error)
}

// Pack leaves out the limits, which are the same for every namespace.
func Pack(shares []NamespaceStatus) *PackedNamespaces {
	used := make(map[string]corev1.ResourceList, len(shares))
	for _, share := range shares {
		used[share.Namespace] = share.Status.Used
	}
	// Writes to a buffer do not fail.
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_ = json.NewEncoder(zipper).Encode(used)
	_ = zipper.Close()
	return packed(base64.StdEncoding.EncodeToString(zipped.Bytes()))
}

func packed(text string) *PackedNamespaces {
	return &PackedNamespaces{text, sync.OnceValues(func() (used map[string]json.RawMessage, _ error) {
		unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
		if err == nil {
			err = json.NewDecoder(io.LimitReader(unzipped, maxUnpackedBytes)).Decode(&used)
		}
		if err != nil {
			return nil, fmt.Errorf("status.packedNamespaces: %w", err)
		}
		return used, nil
	})}
}

// Size is the number of bytes that it takes in a quota.
func (p *PackedNamespaces) Size() int { return len(p.text) }

// MarshalJSON implements json.Marshaler.
func (p *PackedNamespaces) MarshalJSON() ([]byte, error) { return json.Marshal(p.text) }

// UnmarshalJSON leaves the unpacking to the first reader.
func (p *PackedNamespaces) UnmarshalJSON(data []byte) error {
	var text string
	err := json.Unmarshal(data, &text)
	*p = *packed(text)
	return err
}

// Lists reports whether the namespace was selected at the last count. What cannot be unpacked lists none.
func (s *Status) Lists(namespace string) bool {
	if s.PackedNamespaces != nil {
		used, _ := s.PackedNamespaces.unpack()
		return used[namespace] != nil
	}
	_, found := slices.BinarySearchFunc(s.Namespaces, namespace, func(entry NamespaceStatus, name string) int {
		return strings.Compare(entry.Namespace, name)
	})
	return found
}

// NamespaceNames returns those that Lists accepts, in no order.
func (s *Status) NamespaceNames() (names []string) {
	if s.PackedNamespaces != nil {
		used, _ := s.PackedNamespaces.unpack()
		return slices.Collect(maps.Keys(used))
	}
	for _, share := range s.Namespaces {
		names = append(names, share.Namespace)
	}
	return names
}

// Shares returns Namespaces, or what it would be if it were not packed.
func (s *Status) Shares() (shares []NamespaceStatus, _ error) {
	if s.PackedNamespaces == nil {
		return s.Namespaces, nil
	}
	used, err := s.PackedNamespaces.unpack()
	for _, name := range slices.Sorted(maps.Keys(used)) {
		share := NamespaceStatus{name, corev1.ResourceQuotaStatus{Hard: s.Total.Hard}}
		if err := json.Unmarshal(used[name], &share.Status.Used); err != nil {
			return nil, fmt.Errorf("status.packedNamespaces, %s: %w", name, err)
		}
		shares = append(shares, share)
	}
	return shares, err
}

// Equal compares quantities by their values.
func (s *Status) Equal(other Status) bool {
	own, a, b := *s, s.PackedNamespaces, other.PackedNamespaces
	own.PackedNamespaces, other.PackedNamespaces = nil, nil
	return (a == b || a != nil && b != nil && a.text == b.text) && equality.Semantic.DeepEqual(own, other)
}
