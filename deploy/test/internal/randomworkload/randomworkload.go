// Package randomworkload makes Pods and their controllers, with the fields that published policies look at.
package randomworkload

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gavel-policy/gavel/internal/kube/workload"
)

// Namespace is that of every workload.
const Namespace = "shop"

type fields = map[string]any

type generator struct{ *rand.Rand }

// Generate returns objects as JSON, named w0, w1 and so on. A seed always gives the same.
func Generate(seed uint64, count int) []string {
	g, objects := generator{rand.New(rand.NewPCG(seed, 0))}, make([]string, count)
	kinds := workload.Kinds{workload.Pod, workload.Deployment, workload.Pod, workload.StatefulSet, workload.Pod, workload.DaemonSet, workload.Pod, workload.Job, workload.CronJob, workload.ReplicaSet}
	for i := range objects {
		text, err := json.Marshal(g.workload(kinds[i%len(kinds)], fmt.Sprint("w", i)))
		if err != nil {
			panic(err)
		}
		objects[i] = string(text)
	}
	return objects
}

func (g generator) oneOf(values ...any) any { return values[g.IntN(len(values))] }

// some keeps each field with a chance of one in n.
func (g generator) some(n int, into fields, pairs ...any) fields {
	for i := 0; i < len(pairs); i += 2 {
		if g.IntN(n) == 0 {
			into[pairs[i].(string)] = pairs[i+1]
		}
	}
	return into
}

func (g generator) workload(kind workload.Kind, name string) fields {
	object := fields{"metadata": g.metadata(name), "spec": g.podSpec(kind)}
	if !kind.Is(workload.Pod) {
		template := object
		object = fields{"metadata": g.metadata(name), "spec": fields{}}
		parent := object
		for _, key := range kind.Template[:len(kind.Template)-1] {
			parent[key] = fields{}
			parent = parent[key].(fields)
		}
		parent["template"] = template
		if spec := object["spec"].(fields); kind.Is(workload.CronJob) {
			spec["schedule"] = "0 * * * *"
		} else if !kind.Is(workload.Job) {
			spec["selector"] = fields{"matchLabels": fields{"app": name}}
		}
	}
	whole := unstructured.Unstructured{Object: object}
	whole.SetGroupVersionKind(kind.GroupVersionKind)
	whole.SetName(name)
	whole.SetNamespace(Namespace)
	return object
}

func (g generator) metadata(name string) fields {
	return g.some(2, fields{"labels": g.some(3, fields{"app": name}, "app.kubernetes.io/name", name, "distributed", "required")},
		"annotations", g.some(3, fields{"team": "shop"}, "inject-certs", "enabled", "vault.hashicorp.com/agent-inject", "true",
			"container.apparmor.security.beta.kubernetes.io/c0", g.oneOf("runtime/default", "unconfined")))
}

func (g generator) podSpec(kind workload.Kind) fields {
	spec := g.some(3, fields{"containers": g.containers("c")},
		"initContainers", g.containers("init"),
		"securityContext", g.some(4, g.securityContext(), "fsGroup", g.oneOf(0, 2000), "supplementalGroups", []any{g.oneOf(0, 150)},
			"sysctls", []any{fields{"name": g.oneOf("kernel.shm_rmid_forced", "kernel.msgmax"), "value": "1"}}),
		"volumes", []any{g.volume("data"), g.volume("cache")})
	if kind.Is(workload.Job) || kind.Is(workload.CronJob) {
		spec["restartPolicy"] = "Never"
	}
	return g.some(8, spec,
		"hostNetwork", g.oneOf(true, false), "hostPID", g.oneOf(true, false), "hostIPC", g.oneOf(true, false),
		"automountServiceAccountToken", g.oneOf(true, false), "serviceAccountName", "builder", "priorityClassName", "high",
		"nodeSelector", fields{"disk": "ssd"}, "terminationGracePeriodSeconds", g.oneOf(10, 300),
		"imagePullSecrets", []any{fields{"name": g.oneOf("my-secret", "other")}},
		"tolerations", []any{fields{"key": g.oneOf("node-role.kubernetes.io/control-plane", "gpu"), "operator": "Exists"}})
}

func (g generator) volume(name string) fields {
	source := g.oneOf(fields{"emptyDir": fields{}}, fields{"emptyDir": fields{"sizeLimit": "1Gi"}}, fields{"configMap": fields{"name": "settings"}},
		fields{"hostPath": fields{"path": g.oneOf("/data", "/var/run/docker.sock")}}, fields{"persistentVolumeClaim": fields{"claimName": "data"}},
		fields{"nfs": fields{"server": "nfs", "path": "/"}}).(fields)
	source["name"] = name
	return source
}

func (g generator) containers(prefix string) (containers []any) {
	for i := range 1 + g.IntN(2) {
		image := g.oneOf("nginx", "nginx:latest", "busybox:1.36", "ghcr.io/shop/web:2", "corp.reg.com/web:1", "registry.k8s.io/pause:3.9", "eu.foo.io/a/b:1")
		probe := fields{"httpGet": fields{"path": g.oneOf("/live", "/ready"), "port": 8080}, "periodSeconds": 10}
		containers = append(containers, g.some(3, fields{"name": fmt.Sprint(prefix, i), "image": image},
			"imagePullPolicy", g.oneOf("Always", "IfNotPresent"), "livenessProbe", probe, "readinessProbe", probe,
			"ports", []any{g.some(3, fields{"containerPort": 8080}, "hostPort", g.oneOf(0, 80, 5500))},
			"env", []any{g.oneOf(fields{"name": "MODE", "value": "fast"}, fields{"name": "KEY", "valueFrom": fields{"secretKeyRef": fields{"name": "a", "key": "b"}}})},
			"resources", g.some(2, fields{}, "requests", fields{"cpu": "100m", "memory": g.oneOf("64Mi", "1Gi")}, "limits", fields{"memory": "1Gi"}),
			"securityContext", g.some(3, g.securityContext(), "privileged", g.oneOf(true, false), "allowPrivilegeEscalation", g.oneOf(true, false),
				"readOnlyRootFilesystem", g.oneOf(true, false), "procMount", g.oneOf("Default", "Unmasked"),
				"capabilities", g.some(2, fields{}, "drop", []any{g.oneOf("ALL", "NET_RAW")}, "add", []any{g.oneOf("NET_BIND_SERVICE", "SYS_ADMIN", "CHOWN")}))))
	}
	return containers
}

// securityContext has the fields that a pod and a container share.
func (g generator) securityContext() fields {
	return g.some(3, fields{}, "runAsNonRoot", g.oneOf(true, false), "runAsUser", g.oneOf(0, 1000), "runAsGroup", g.oneOf(0, 3000),
		"seccompProfile", fields{"type": g.oneOf("RuntimeDefault", "Unconfined")}, "windowsOptions", fields{"hostProcess": g.oneOf(true, false)},
		"seLinuxOptions", g.oneOf(fields{"type": "container_t"}, fields{"type": "spc_t"}, fields{"user": "root"}))
}
