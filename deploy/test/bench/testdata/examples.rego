# The rules for Pods in deploy/examples/policies, for OPA.
package k8s

containers contains c if {
	some list in ["initContainers", "containers", "ephemeralContainers"]
	some c in input.request.object.spec[list]
}

deny contains "allowed-registries" if {
	some c in containers
	not strings.any_prefix_match(c.image, ["registry.example.com/", "registry.k8s.io/"])
}

deny contains "no-latest-tag" if {
	some c in containers
	not pinned(c.image)
}

pinned(image) if contains(image, "@")

pinned(image) if {
	regex.match(":[^/]+$", image)
	not endswith(image, ":latest")
}

deny contains "required-limits" if {
	some c in containers
	not c.resources.limits.memory
}

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {"uid": input.request.uid, "allowed": count(deny) == 0, "status": {"message": concat(",", deny)}},
}
