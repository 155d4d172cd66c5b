package certs

import (
	"bytes"
	"context"
	"crypto/x509"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
)

const day = 24 * time.Hour

var testIssuer = Issuer{Hosts: []string{"gavel.test", "127.0.0.1"}, Lifetime: 90 * day, CALifetime: 900 * day}

func issue(t *testing.T, issuer Issuer, old files) (files, *Identity) {
	t.Helper()
	made, _, err := issuer.renew(old, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	identity, err := parseIdentity(made)
	if err != nil {
		t.Fatal(err)
	}
	return made, identity
}

func TestEachCertificateIsRenewedInItsLastThird(t *testing.T) {
	for name, test := range map[string]struct {
		caLifetime, age time.Duration
		newLeaf, newCA  bool
	}{
		"neither is due":        {900 * day, 59 * day, false, false},
		"the leaf is due":       {900 * day, 61 * day, true, false},
		"the CA is due earlier": {30 * day, 21 * day, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				issuer := testIssuer
				issuer.CALifetime = test.caLifetime
				old, oldIdentity := issue(t, issuer, nil)
				time.Sleep(test.age)
				renewed, identity := issue(t, issuer, old)
				newLeaf, newCA := !bytes.Equal(old[keyFile], renewed[keyFile]), !bytes.Equal(old[rootKeyFile], renewed[rootKeyFile])
				if newLeaf != test.newLeaf || newCA != test.newCA {
					t.Errorf("new leaf: %t, new CA: %t", newLeaf, newCA)
				}
				if len(oldIdentity.chainTo(identity.roots)) != 2 || len(identity.chainTo(identity.roots)) != 2 {
					t.Error("the new roots do not vouch for both certificates")
				}
			})
		})
	}
}

func TestReplicasWithDifferentHostsSettleOnOneCertificate(t *testing.T) {
	other := testIssuer
	other.Hosts = []string{"other.test"}
	first, _ := issue(t, testIssuer, nil)
	second, identity := issue(t, other, first)
	if _, changed, err := testIssuer.renew(second, time.Now()); changed || err != nil || identity.pair.Leaf.VerifyHostname("other.test") != nil {
		t.Errorf("changed: %t, %v, names %v", changed, err, identity.pair.Leaf.DNSNames)
	}
}

func managerOf(t *testing.T, current *files, awaitTrust bool) *Manager {
	t.Helper()
	source := Source{newest: func(context.Context) (files, error) { return *current, nil }}
	manager := NewManager(Options{Source: source, AwaitTrust: awaitTrust, Logger: zap.NewNop()})
	if err := manager.Load(t.Context()); err != nil {
		t.Fatal(err)
	}
	return manager
}

func serves(manager *Manager, identity *Identity) bool {
	pair, err := manager.GetCertificate(nil)
	return err == nil && pair.Leaf.Equal(identity.pair.Leaf)
}

func TestANewCertificateWaitsUntilItsCAHasBeenTrustedForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		current, old := issue(t, testIssuer, nil)
		manager := managerOf(t, &current, true)
		current, next := issue(t, testIssuer, nil)
		if err := manager.Load(t.Context()); err != nil {
			t.Fatal(err)
		}
		for _, trusted := range [][]*x509.Certificate{old.roots, old.roots, manager.Roots()} {
			if manager.Trusted(trusted); !serves(manager, old) {
				t.Fatal("the new certificate is served too early")
			}
			time.Sleep(propagationDelay)
		}
		if manager.Trusted(manager.Roots()); !serves(manager, next) || old.chainTo(manager.Roots()) != nil {
			t.Error("the old certificate or its CA is still in use")
		}
	})
}

func TestAnExpiredCertificateIsIgnoredAndANeglectedOneIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		expired, _ := issue(t, testIssuer, nil)
		time.Sleep(91 * day)
		good, identity := issue(t, testIssuer, nil)
		current := good
		manager := managerOf(t, &current, false)
		current = expired
		if err := manager.Load(t.Context()); err == nil || !serves(manager, identity) {
			t.Errorf("the expired certificate was taken: %v", err)
		}
		current = good
		_ = manager.Load(t.Context())
		if _, problem := manager.Health(); problem != nil {
			t.Error(problem)
		}
		time.Sleep(82 * day)
		if _, problem := manager.Health(); problem == nil || !strings.Contains(problem.Error(), "lifetime") {
			t.Errorf("problem = %v", problem)
		}
	})
}
