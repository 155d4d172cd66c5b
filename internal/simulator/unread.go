package simulator

import (
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/simulator/offlineledger"
)

// UnreadAsUnknown makes a fact that could not be read give the verdict unknown. In admission its rule would fail,
// and so deny or be ignored, but that says nothing of what a write would meet later.
func UnreadAsUnknown(source facts.Cache) facts.Cache {
	return offlineledger.Edited(source, factquery.UnreadAsNotSupplied)
}
