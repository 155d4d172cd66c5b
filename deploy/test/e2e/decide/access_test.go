package decide_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"k8s.io/client-go/util/cert"

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

type authority struct {
	file string
	root *x509.Certificate
	key  crypto.Signer
}

func newAuthority(t *testing.T) *authority {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Must(t, err)
	root, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "clients"}, key)
	harness.Must(t, err)
	text, err := cert.EncodeCertificates(root)
	harness.Must(t, err)
	return &authority{harness.Policies(t, string(text)), root, key}
}

func (a *authority) issue(t *testing.T, user string, groups ...string) tls.Certificate {
	leaf, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: user, Organization: groups}, NotAfter: time.Now().Add(time.Hour), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, a.root, a.key.Public(), a.key)
	harness.Must(t, err)
	return tls.Certificate{Certificate: [][]byte{leaf}, PrivateKey: a.key}
}

func (g *installed) testAccess(t *testing.T) {
	good := pod(inShop, "hub/app:1")
	decide := func(request *gavelv1.DecideRequest) func(*gavel.Conn) error {
		return func(connection *gavel.Conn) error {
			_, err := connection.Decide(t.Context(), request)
			return err
		}
	}
	release := func(manifests ...string) func(*gavel.Conn) error {
		return func(connection *gavel.Conn) error {
			_, err := connection.DecideRelease(t.Context(), asRelease(manifests...))
			return err
		}
	}
	describe := func(connection *gavel.Conn) error {
		_, err := connection.Describe(t.Context(), &gavelv1.DescribeRequest{})
		return err
	}
	raw := func(admission *gavelv1.Admission) func(*gavel.Conn) error {
		return decide(&gavelv1.DecideRequest{Admission: admission})
	}
	as := func(user *gavelv1.User) func(*gavel.Conn) error {
		request := asManifest(good)
		request.Admission.User = user
		return decide(request)
	}
	const (
		role   = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: r, namespace: shop}}"
		review = "{apiVersion: admission.k8s.io/v1, kind: AdmissionReview, request: {uid: a, operation: CREATE, namespace: NS, userInfo: {username: 'USER'}, " +
			"kind: {version: v1, kind: Pod}, resource: {version: v1, resource: pods}, object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {}}}}"
	)
	reviewIn := func(namespace, user string) string {
		return strings.NewReplacer("NS", namespace, "USER", user).Replace(review)
	}

	team, wide := g.newCaller(t, "team"), g.newCaller(t, "wide", "create decisions").Conn
	portal, deputy := g.newCaller(t, "portal", "impersonate decisions shop").Conn, g.newCaller(t, "deputy", "impersonate users").Conn
	g.kubectl(t, "create rolebinding deployers -n shop --clusterrole gavel-caller --group deployers")
	stranger := g.dial(t, gavel.DialOptions{})
	withToken := func(token string) *gavel.Conn {
		return g.dial(t, gavel.DialOptions{TokenFile: harness.Policies(t, token)})
	}
	for name, c := range map[string]struct {
		from *gavel.Conn
		call func(*gavel.Conn) error
		want codes.Code
	}{
		"no credentials":                     {stranger, decide(asManifest(good)), codes.Unauthenticated},
		"none on a stream":                   {g.dial(t, gavel.DialOptions{Streams: true}), decide(asManifest(good)), codes.Unauthenticated},
		"none for a release":                 {stranger, release(), codes.Unauthenticated},
		"none for Describe":                  {stranger, describe, codes.Unauthenticated},
		"a made-up token":                    {withToken("made-up"), release(), codes.Unauthenticated},
		"a token for the API server":         {withToken(g.kubectl(t, "create token team -n shop")), release(), codes.Unauthenticated},
		"a token on a stream":                {g.dial(t, gavel.DialOptions{Streams: true, TokenFile: team.tokenFile}), decide(asManifest(good)), codes.OK},
		"a certificate's group":              {g.dial(t, gavel.DialOptions{}, g.clients.issue(t, "ada", "deployers")), decide(asManifest(good)), codes.OK},
		"a certificate with no grant":        {g.dial(t, gavel.DialOptions{}, g.clients.issue(t, "ada")), decide(asManifest(good)), codes.PermissionDenied},
		"a certificate from elsewhere":       {g.dial(t, gavel.DialOptions{}, newAuthority(t).issue(t, "ada", "deployers")), release(), codes.Unavailable},
		"its own namespace":                  {team.Conn, decide(asManifest(good)), codes.OK},
		"another namespace":                  {team.Conn, decide(asManifest(pod("name: a, namespace: lab", "a"))), codes.PermissionDenied},
		"the default one":                    {team.Conn, decide(asManifest(pod("name: a", "a"))), codes.PermissionDenied},
		"one manifest of a release":          {team.Conn, release(good, pod("name: a, namespace: lab", "a")), codes.PermissionDenied},
		"one too broken to have a namespace": {team.Conn, release(good, "{apiVersion: v1, kind: Configmap, metadata: {name: a}}"), codes.OK},
		"a cluster-scoped manifest":          {team.Conn, decide(asManifest(role)), codes.PermissionDenied},
		"a cluster-scoped admission":         {team.Conn, raw(&gavelv1.Admission{Namespace: "shop", Object: object(role)}), codes.PermissionDenied},
		"its Namespace":                      {team.Conn, release("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}"), codes.PermissionDenied},
		"Describe":                           {team.Conn, describe, codes.PermissionDenied},
		"an admission":                       {team.Conn, raw(&gavelv1.Admission{Object: object(good)}), codes.OK},
		"one whose object is elsewhere":      {team.Conn, raw(&gavelv1.Admission{Namespace: "shop", Object: object(pod("name: a, namespace: lab", "a"))}), codes.PermissionDenied},
		"or whose old object is":             {team.Conn, raw(&gavelv1.Admission{Object: object(good), OldObject: object(pod("namespace: lab", "a"))}), codes.PermissionDenied},
		"or whose target is not its kind":    {team.Conn, raw(&gavelv1.Admission{Uid: "a", Object: object(good), Target: &gavelv1.Target{Version: "v1", Resource: "nodes"}}), codes.PermissionDenied},
		"a review":                           {team.Conn, release(reviewIn("shop", team.user)), codes.OK},
		"a review elsewhere":                 {team.Conn, release(reviewIn("lab", team.user)), codes.PermissionDenied},
		"a review of another user":           {team.Conn, release(reviewIn("shop", "ada")), codes.PermissionDenied},
		"naming itself":                      {team.Conn, as(&gavelv1.User{Name: team.user}), codes.OK},
		"naming another user":                {team.Conn, as(&gavelv1.User{Name: "ada"}), codes.PermissionDenied},
		"naming another group":               {team.Conn, as(&gavelv1.User{Name: team.user, Groups: []string{"system:masters"}}), codes.PermissionDenied},
		"with Gavel's verb":                  {portal, as(&gavelv1.User{Name: "ada", Groups: []string{"a"}}), codes.OK},
		"with Kubernetes' verb":              {deputy, as(&gavelv1.User{Name: "ada"}), codes.OK},
		"which gives no group":               {deputy, as(&gavelv1.User{Name: "ada", Groups: []string{"a"}}), codes.PermissionDenied},
		"a cluster-wide grant":               {wide, release(role, pod("name: a, namespace: lab", "a")), codes.OK},
		"and Describe":                       {wide, describe, codes.OK},
	} {
		if err := c.call(c.from); status.Code(err) != c.want {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}

	probe, err := grpc.NewClient(g.address, grpc.WithTransportCredentials(credentials.NewClientTLSFromCert(g.roots, "")))
	harness.Must(t, err)
	defer probe.Close()
	if health, err := healthv1.NewHealthClient(probe).Check(t.Context(), &healthv1.HealthCheckRequest{}); health.GetStatus() != healthv1.HealthCheckResponse_SERVING {
		t.Errorf("health: %v, %v", health, err)
	}
	if log := g.Adapter.Log(); strings.Contains(log, read(t, team.tokenFile)) || strings.Contains(log, "made-up") {
		t.Errorf("the log has a token:\n%s", log)
	}
}

func (g *installed) testWithholding(t *testing.T) {
	blind, writer := g.newCaller(t, "blind"), g.newCaller(t, "writer", "create,update '*' shop")
	reader, author := g.newCaller(t, "reader", "get,list configmaps,ingresses,secrets"), g.newCaller(t, "author", "explain decisions", "get secrets")
	explained := func(text string) *gavelv1.DecideRequest {
		request := asManifest(text)
		request.Explain = true
		return request
	}
	// The cluster's files begin with "unseen" whatever a caller must not be told.
	for name, c := range map[string]struct{ manifest, verdict, quote string }{
		"a message that quotes a lookup":    {pod(inShop, "other/app:1"), "DENY", "unseen-pager"},
		"one that quotes the old object":    {configMap("name: settings, namespace: shop", "frozen: other"), "DENY", "unseen-value"},
		"one that names a value's holder":   {ingress(inShop, "h0"), "DENY", "unseen-ingress"},
		"a patch that copies from a lookup": {"{apiVersion: v1, kind: ServiceAccount, metadata: {" + inShop + ", labels: {contact: 'true'}}}", "ALLOW", "unseen-name"},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, blind.decide(explained(c.manifest)), "VERDICT_"+c.verdict, "is withheld", "!unseen")
			inRelease := asRelease(c.manifest)
			inRelease.Explain, inRelease.IncludeObjects = true, true
			results, err := blind.DecideRelease(t.Context(), inRelease)
			harness.Must(t, err)
			expect(t, results, "VERDICT_"+c.verdict, "is withheld", "!unseen")
			for _, allowed := range []*caller{writer, reader, author} {
				expect(t, allowed.decide(asManifest(c.manifest)), "VERDICT_"+c.verdict, c.quote, "!withheld")
			}
		})
	}
	t.Run("an admission is no dry run", func(t *testing.T) {
		expect(t, writer.decide(&gavelv1.DecideRequest{Admission: &gavelv1.Admission{Object: object(pod(inShop, "other/app:1"))}}), "VERDICT_DENY", "!unseen")
	})
	t.Run("what quotes nothing is shown", func(t *testing.T) {
		expect(t, blind.decide(asManifest(pod(inShop, "hub/app"))), "pin the tag", "mirror/hub/app")
		expect(t, blind.decide(asManifest(configMap("name: settings, namespace: shop, labels: {owner: ada}", "frozen: unseen-value"))), "the owner must be the writer")
	})
	t.Run("a dry run has no explanation, audit finding, excuse or charge", func(t *testing.T) {
		for manifest, text := range map[string]string{
			configMap(inShop, "watched: a"):                         "under investigation",
			pod(inShop+", labels: {vendor: 'true'}", "other/app:1"): "EXCUSE_EXCEPTION",
			pod(inShop, "hub/app:1"):                                "charges",
			ingress(inShop, "free"):                                 "claims",
		} {
			expect(t, writer.decide(explained(manifest)), "VERDICT_ALLOW", "explain has no effect", "!steps", "!"+text)
			expect(t, author.decide(explained(manifest)), "VERDICT_ALLOW", "steps", text)
		}
	})
	t.Run("a Secret", func(t *testing.T) {
		const guess = "{apiVersion: v1, kind: Secret, metadata: {name: password, namespace: shop}, stringData: {frozen: guess}}"
		expect(t, blind.decide(asManifest(guess)), "VERDICT_UNKNOWN", "may not get Secrets")
		expect(t, author.decide(explained(guess)), "VERDICT_DENY", "!unseen", "!dW5zZWVu")
	})
}
