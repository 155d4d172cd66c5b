package kyverno_test

import (
	"strings"
	"testing"
)

func TestMutation(t *testing.T) {
	const failure = "Resource: shop/web, Kind: Pod, Errors: [Policy p: failed to evaluate policy: no such key: absent]"
	counted := `variables: [{name: count, expression: "size(object.metadata.labels)"}], `
	command := "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'app', command: ['run']}]}}"
	decisionCases{
		"each sees the last one's output": {
			policies: mutating(patching(labelling("a", "1"), labelling("b", "object.metadata.labels.a"))),
			want:     "[{op:add,path:/metadata/labels/a,value:1},{op:add,path:/metadata/labels/b,value:1}]",
		},
		"a variable keeps its first value": {
			policies: mutating(counted + patching(labelling("a", "variables.count"), labelling("b", "variables.count"))),
			want:     "[{op:add,path:/metadata/labels/a,value:1},{op:add,path:/metadata/labels/b,value:1}]",
		},
		"which it has when first read": {
			policies: mutating(counted + patching(labelling("a", "0"), labelling("b", "variables.count"))),
			want:     "[{op:add,path:/metadata/labels/a,value:0},{op:add,path:/metadata/labels/b,value:2}]",
		},
		"as by a condition": {
			policies: mutating(counted + when("variables.count == 1") + patching(labelling("a", "0"), labelling("b", "variables.count"))),
			want:     "[{op:add,path:/metadata/labels/a,value:0},{op:add,path:/metadata/labels/b,value:1}]",
		},
		"no defaults come between": {
			policies: mutating(patching("[JSONPatch{op: 'add', path: '/spec/containers/-', value: {'name': 'b'}}]", labelling("a", "size(object.spec.containers[1])"))),
			want:     "[{op:add,path:/metadata/labels/a,value:1},{op:add,path:/spec/containers/1,value:{name:b}}]",
		},
		"a failed test skips its mutation": {
			policies: mutating(patching("[JSONPatch{op: 'remove', path: '/metadata/labels'}, JSONPatch{op: 'test', path: '/kind', value: 'Job'}]", labelling("a", "1"))),
			want:     "[{op:add,path:/metadata/labels/a,value:1}]",
		},
		"an error discards all":          {policies: mutating(patching(labelling("a", "1"), labelling("b", "object.absent"))), want: failure},
		"and is excused under Ignore":    {policies: mutating(ignoring + patching(labelling("a", "1"), labelling("b", "object.absent"))), want: "[] " + failure},
		"an unknown field is no mistake": {policies: mutating(patching("[JSONPatch{op: 'add', path: '/spec/other', value: 1}]")), want: "[{op:add,path:/spec/other,value:1}]"},
		"a wrong type is": {
			policies: mutating(patching("[JSONPatch{op: 'add', path: '/spec/containers', value: 1}]")),
			want:     strings.Replace(failure, "no such key: absent", "the mutated object: spec.containers: must be a list", 1),
		},
		"so is a result that is no list": {
			policies: mutating(patching("object.kind")), want: strings.Replace(failure, "no such key: absent", "the result of a JSONPatch is no list of operations", 1),
		},
		"an atomic field": {
			policies: mutating(patching(command)),
			want:     strings.Replace(failure, "no such key: absent", "error applying patch: invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: .spec.containers[0].command", 1),
		},
		"with useServerSideApply": {policies: mutating("evaluation: {useServerSideApply: true}, " + patching(command)), want: "[{op:add,path:/spec/containers/0/command,value:[run]}]"},
		"validation sees the output": {
			policies: mutating(patching(labelling("a", "1"))) + validating("validationActions: [Warn], "+saying("object.metadata.labels.a")),
			want:     "[warn] Policy p failed: 1\n[{op:add,path:/metadata/labels/a,value:1}]",
		},
	}.run(t)
}

func TestAutogenOfMutations(t *testing.T) {
	policy := mutating(`variables: [{name: first, expression: "object.spec.containers[0].name"}], ` + when("object.metadata.name == 'web'") +
		patching(labelling("a", "variables.first + object.metadata.namespace"), "[JSONPatch{op: 'add', path: '/spec/hostname', value: 'h'}]"))
	replicaSet := strings.Replace(webDeployment, "Deployment", "ReplicaSet", 1)
	const inTemplate = "[{op:add,path:/spec/template/metadata/labels/a,value:appshop},{op:add,path:/spec/template/spec/hostname,value:h}]"
	decisionCases{
		"variables and patches fit the template": {policies: policy, request: of(webDeployment), want: inTemplate},
		"which may lack metadata": {
			policies: policy, request: of(webCronJob),
			want: "[{op:add,path:/spec/jobTemplate/spec/template/metadata,value:{labels:{a:appshop}}},{op:add,path:/spec/jobTemplate/spec/template/spec/hostname,value:h}]",
		},
		"a removal":    {policies: mutating(patching("[JSONPatch{op: 'remove', path: '/metadata/labels'}]")), request: of(webDeployment), want: "[{op:remove,path:/spec/template/metadata/labels}]"},
		"a ReplicaSet": {policies: policy, request: of(replicaSet), want: inTemplate},
		"but not a Deployment's": {
			policies: policy, request: of(strings.Replace(replicaSet, "name: web,", "name: web, ownerReferences: [{kind: Deployment, name: web, controller: true}],", 1)),
		},
	}.run(t)
}
