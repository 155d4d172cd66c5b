# The results are model-labelled, from Gatekeeper's formats. They are not recordings.
#
# Each case creates the Widget shop/web with the spec "before". A mutator is its Kind/name and its spec, and applies to
# Widgets unless it says otherwise. Without "after" or "metadata", that part must not change.
cases:
  - name: Assign overwrites
    mutators: {Assign/a: {location: spec.size, parameters: {assign: {value: 9007199254740993}}}}
    before: {size: {nested: 1}}
    after: {size: 9007199254740993}
  - name: Assign takes false, and an empty map
    mutators:
      Assign/a: {location: spec.open, parameters: {assign: {value: false}}}
      Assign/b: {location: spec.empty, parameters: {assign: {value: {}}}}
    before: {}
    after: {open: false, empty: {}}
  - name: Assign creates maps, lists and items
    mutators: {Assign/a: {location: "spec.a.parts[name: x].ports[port: 80].b", parameters: {assign: {value: v}}}}
    before: {}
    after: {a: {parts: [{name: x, ports: [{port: 80, b: v}]}]}}
  - name: a key tells a number from a string
    mutators: {Assign/a: {location: "spec.ports[port: '80'].b", parameters: {assign: {value: v}}}}
    before: {ports: [{port: 80}, text]}
    after: {ports: [{port: 80}, text, {port: "80", b: v}]}
  - name: a key reaches every item that has it
    mutators: {Assign/a: {location: "spec.parts[name: x].b", parameters: {assign: {value: v}}}}
    before: {parts: [{name: x}, {name: z}, {name: x}]}
    after: {parts: [{name: x, b: v}, {name: z}, {name: x, b: v}]}
  - name: a glob reaches items without the key
    mutators: {Assign/a: {location: "spec.parts[name: *].a.b", parameters: {assign: {value: v}}}}
    before: {parts: [{name: x}, {}]}
    after: {parts: [{name: x, a: {b: v}}, {a: {b: v}}]}
  - name: a glob creates nothing
    mutators: {Assign/a: {location: "spec.a.parts[name: x].env[name: *].b", parameters: {assign: {value: v}}}}
    before: {}
  - name: a last item is replaced or appended
    mutators:
      Assign/a: {location: "spec.parts[name: x]", parameters: {assign: {value: {name: x, new: 1}}}}
      Assign/b: {location: "spec.parts[name: z]", parameters: {assign: {value: {name: z}}}}
    before: {parts: [{name: x, old: 1}, {name: w}]}
    after: {parts: [{name: x, new: 1}, {name: w}, {name: z}]}
  - name: fromMetadata
    mutators:
      Assign/a: {location: spec.name, parameters: {assign: {fromMetadata: {field: name}}}}
      AssignMetadata/b: {location: metadata.labels.home, parameters: {assign: {fromMetadata: {field: namespace}}}}
    before: {}
    after: {name: web}
    metadata: {labels: {app: web, home: shop}}
  - name: a wrong type on the way fails
    mutators: {Assign/a: {location: "spec.parts[name: *].b", parameters: {assign: {value: v}}}}
    before: {parts: {name: x}}
    fails: "Assign/a: spec.parts is not a list"
  - name: null on the way fails
    mutators: {Assign/a: {location: spec.a.b, parameters: {assign: {value: v}}}}
    before: {a: null}
    fails: "Assign/a: spec.a is null, not a map"
  - name: the kind cannot change
    mutators: {Assign/a: {location: kind, parameters: {assign: {value: Gadget}}}}
    before: {}
    fails: "Assign/a: the mutation gives no valid Widget"

  - name: MustNotExist goes item by item, and null exists
    mutators:
      Assign/a:
        location: "spec.parts[name: *].b"
        parameters: {assign: {value: v}, pathTests: [{subPath: "spec.parts[name:*].b", condition: MustNotExist}]}
    before: {parts: [{b: own}, {}, {b: null}]}
    after: {parts: [{b: own}, {b: v}, {b: null}]}
  - name: MustExist leaves no parent behind
    mutators:
      Assign/a:
        location: "spec.parts[name: *].a.b.c"
        parameters: {assign: {value: v}, pathTests: [{subPath: "spec.parts[name: *].a.b", condition: MustExist}]}
    before: {parts: [{}, {a: {}}, {a: {b: {}}}]}
    after: {parts: [{}, {a: {}}, {a: {b: {c: v}}}]}
  - name: tests of an item
    mutators:
      Assign/a: {location: "spec.parts[name: x].b", parameters: {assign: {value: v}, pathTests: [{subPath: "spec.parts[name: x]", condition: MustNotExist}]}}
      Assign/b: {location: "spec.parts[name: z].b", parameters: {assign: {value: v}, pathTests: [{subPath: "spec.parts[name: z]", condition: MustExist}]}}
      Assign/c: {location: "spec.parts[name: w]", parameters: {assign: {value: {name: w}}, pathTests: [{subPath: "spec.parts[name: w]", condition: MustNotExist}]}}
    before: {parts: [{name: x}]}
    after: {parts: [{name: x}, {name: w}]}

  - name: AssignMetadata adds, and never overwrites
    mutators:
      AssignMetadata/a: {location: metadata.labels.app, parameters: {assign: {value: other}}}
      AssignMetadata/b: {location: 'metadata.annotations."example.com/owner"', parameters: {assign: {value: ""}}}
    before: {}
    metadata: {labels: {app: web}, annotations: {example.com/owner: ""}}

  - name: merge appends what is missing, once
    mutators:
      ModifySet/a: {location: spec.args, parameters: {values: {fromList: [c, a, {k: 1}, c, {k: 2}]}}}
      ModifySet/b: {location: spec.new.args, parameters: {operation: merge, values: {fromList: [a]}}}
    before: {args: [a, b, a, {k: 2}]}
    after: {args: [a, b, a, {k: 2}, c, {k: 1}], new: {args: [a]}}
  - name: prune removes every equal value, and creates nothing
    mutators: {ModifySet/a: {location: "spec.parts[name: *].a.args", parameters: {operation: prune, values: {fromList: [a, {k: 1}]}}}}
    before: {parts: [{a: {args: [a, b, {k: 1}, a, {k: 1, l: 2}]}}, {a: {args: [a]}}, {}]}
    after: {parts: [{a: {args: [b, {k: 1, l: 2}]}}, {a: {args: []}}, {}]}
  - name: a set must be a list
    mutators: {ModifySet/a: {location: spec.args, parameters: {values: {fromList: [a]}}}}
    before: {args: text}
    fails: "ModifySet/a: spec.args is not a list"

  - name: assignDomain
    mutators: {AssignImage/a: {location: "spec.parts[name: *].image", parameters: {assignDomain: "mirror.example.com:5000"}}}
    before: {parts: [{image: "nginx:1.2"}, {image: team/app}, {image: localhost/app}, {image: "host:80/a.b/app@sha256:ab"}]}
    after:
      parts:
        - {image: "mirror.example.com:5000/nginx:1.2"}
        - {image: "mirror.example.com:5000/team/app"}
        - {image: "mirror.example.com:5000/app"}
        - {image: "mirror.example.com:5000/a.b/app@sha256:ab"}
  - name: assignPath and assignTag
    mutators:
      AssignImage/a: {location: spec.a, parameters: {assignPath: team/other}}
      AssignImage/b: {location: spec.b, parameters: {assignTag: ":2"}}
      AssignImage/c: {location: spec.c, parameters: {assignTag: "@sha256:ab"}}
      AssignImage/d: {location: spec.d, parameters: {assignDomain: localhost, assignPath: a.b/c, assignTag: ":1"}}
    before: {a: "example.com:80/app:1", b: "app:1@sha256:cd", c: app}
    after: {a: "example.com:80/team/other:1", b: "app:2", c: "app@sha256:ab", d: "localhost/a.b/c:1"}
  - name: an image must be a string
    mutators: {AssignImage/a: {location: spec.image, parameters: {assignTag: ":2"}}}
    before: {image: 1}
    fails: "AssignImage/a: spec.image is not a string"

  - name: mutators run by kind, then by name
    mutators:
      Assign/z: {location: spec.image, parameters: {assign: {value: "app:1"}}}
      Assign/b: {location: spec.image, parameters: {assign: {value: "first"}}}
      AssignImage/a: {location: spec.image, parameters: {assignTag: ":2"}}
    before: {}
    after: {image: "app:2"}
  - name: passes repeat, and match anew
    mutators:
      Assign/a: {location: spec.a, match: {labelSelector: {matchLabels: {b: x}}}, parameters: {assign: {value: v}}}
      AssignMetadata/b: {location: metadata.labels.b, match: {labelSelector: {matchLabels: {c: x}}}, parameters: {assign: {value: x}}}
      AssignMetadata/c: {location: metadata.labels.c, match: {labelSelector: {matchLabels: {d: x}}}, parameters: {assign: {value: x}}}
      AssignMetadata/d: {location: metadata.labels.d, parameters: {assign: {value: x}}}
    before: {}
    after: {a: v}
    metadata: {labels: {app: web, b: x, c: x, d: x}}
  - name: mutators that disagree about a shape do not run
    mutators:
      Assign/a: {location: "spec.parts[name: x].a", parameters: {assign: {value: v}}}
      Assign/b: {location: "spec.parts[id: *].a", parameters: {assign: {value: v}}}
      Assign/c: {location: spec.args.a, parameters: {assign: {value: v}}}
      ModifySet/d: {location: spec.args, parameters: {values: {fromList: [a]}}}
      Assign/e: {location: spec.other, parameters: {assign: {value: v}}}
    before: {}
    after: {other: v}
  - name: shapes of other kinds, other operations and last fields do not disagree
    mutators:
      Assign/a: {location: spec.args, parameters: {assign: {value: [a]}}}
      Assign/b: {location: spec.args.a, applyTo: [{groups: [example.com], versions: [v1], kinds: [Gadget]}], parameters: {assign: {value: v}}}
      Assign/c: {location: spec.args.a, applyTo: [{groups: [example.com], versions: [v1], kinds: [Widget], operations: [UPDATE]}], parameters: {assign: {value: v}}}
      ModifySet/d: {location: spec.args, applyTo: [{groups: [example.com], versions: [v1], kinds: [Widget], operations: [CREATE]}], parameters: {values: {fromList: [b]}}}
    before: {}
    after: {args: [a, b]}

  - name: applyTo names versions, and has no wildcards
    mutators:
      Assign/a: {location: spec.a, applyTo: [{groups: [example.com], versions: [v2], kinds: [Widget]}], parameters: {assign: {value: v}}}
      Assign/b: {location: spec.b, applyTo: [{groups: ["*"], versions: [v1], kinds: [Widget]}], parameters: {assign: {value: v}}}
    before: {}
  - name: match narrows a mutator
    mutators:
      Assign/a: {location: spec.a, match: {namespaceSelector: {matchLabels: {tier: gold}}}, parameters: {assign: {value: v}}}
      Assign/b: {location: spec.b, match: {namespaceSelector: {matchLabels: {tier: tin}}}, parameters: {assign: {value: v}}}
      Assign/c: {location: spec.c, match: {source: Generated}, parameters: {assign: {value: v}}}
      AssignMetadata/d: {location: metadata.labels.d, match: {kinds: [{kinds: [Pod]}]}, parameters: {assign: {value: v}}}
    before: {}
    after: {a: v}
