package main

import (
	"cmp"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

func TestTheTableIsWhatARealAPIServerServes(t *testing.T) {
	cluster := testcluster.New(t, testcluster.Options{APIServerFlags: map[string]string{
		"runtime-config": "api/all=true",
		"feature-gates":  "AllAlpha=true,AllBeta=true",
	}})
	server, versionErr := cluster.Client.ServerVersion()
	client, err := kubeclient.New(cluster.Config)
	if err = cmp.Or(versionErr, err); err != nil {
		t.Fatal(err)
	}
	served, failed, err := client.Resources(t.Context())
	if err != nil || len(failed) > 0 {
		t.Fatal(err, failed)
	}
	slices.SortFunc(served, compareResources)
	if diff := gocmp.Diff(served, kinds.ParseRelease(server.GitVersion).Resources()); diff != "" {
		t.Errorf("run go generate ./internal/kube/kinds (-served +table):\n%s", diff)
	}
}
