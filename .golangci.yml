version: "2"

run:
  build-tags: [node]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
      # Cached results can make a needed directive look unused.
      allow-unused: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,*testing.B,testing.TB"}]
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
    # Imports run one way. Each folder lists the others that it may not use.
    depguard:
      rules:
        everywhere:
          deny:
            - {pkg: k8s.io/kubernetes/, desc: it cannot be a dependency}
        proto:
          files: ["${base-path}/proto/**"]
          deny:
            - {pkg: github.com/gavel-policy/gavel, desc: proto imports nothing of the project}
        internal:
          # moduletest is test code, and drives the server.
          files: ["${base-path}/internal/**", "!${base-path}/internal/moduletest/**", "!${base-path}/internal/simulator/**"]
          list-mode: lax
          allow: [github.com/gavel-policy/gavel/internal, github.com/gavel-policy/gavel/proto]
          deny:
            - {pkg: github.com/gavel-policy/gavel, desc: internal imports only proto}
        simulator:
          # It is a caller of the server, so it has the client's loop.
          files: ["${base-path}/internal/simulator/**"]
          list-mode: lax
          allow: [github.com/gavel-policy/gavel/clients/facts, github.com/gavel-policy/gavel/clients/gavel, github.com/gavel-policy/gavel/internal, github.com/gavel-policy/gavel/proto]
          deny:
            - {pkg: github.com/gavel-policy/gavel, desc: "the simulator imports only the Go client, proto and internal"}
        rules:
          # A module's tests run it through the server.
          files: ["${base-path}/rules/**", "!$test"]
          list-mode: lax
          allow: [github.com/gavel-policy/gavel/internal, github.com/gavel-policy/gavel/rules]
          deny:
            - {pkg: github.com/gavel-policy/gavel, desc: rules import only internal}
            - {pkg: go.uber.org/zap, desc: a rule does not log}
            - {pkg: google.golang.org/grpc, desc: a rule does no I/O}
        modules:
          files: ["${base-path}/rules/**", "!$test"]
          list-mode: lax
          allow: [github.com/gavel-policy/gavel/rules/internal, github.com/gavel-policy/gavel/rules/gatekeeper/internal, github.com/gavel-policy/gavel/rules/kyverno/internal]
          deny:
            - {pkg: github.com/gavel-policy/gavel/rules/, desc: a module never imports another}
        server:
          # servertest is a caller of the server, so it has the client's loop.
          files: ["${base-path}/server/**", "!${base-path}/server/servertest/**"]
          deny:
            - {pkg: github.com/gavel-policy/gavel/adapter, desc: "server imports only rules, proto and internal"}
            - {pkg: github.com/gavel-policy/gavel/clients, desc: "server imports only rules, proto and internal"}
            - {pkg: github.com/gavel-policy/gavel/deploy, desc: "server imports only rules, proto and internal"}
            - {pkg: k8s.io/client-go, desc: the server never talks to a cluster}
        clients:
          files: ["${base-path}/clients/**"]
          list-mode: lax
          allow: [github.com/gavel-policy/gavel/clients, github.com/gavel-policy/gavel/internal, github.com/gavel-policy/gavel/proto]
          deny:
            - {pkg: github.com/gavel-policy/gavel, desc: clients import only proto and internal}
        adapter:
          files: ["${base-path}/adapter/**"]
          list-mode: lax
          allow:
            - github.com/gavel-policy/gavel/adapter
            - github.com/gavel-policy/gavel/clients/facts
            - github.com/gavel-policy/gavel/clients/gavel
            - github.com/gavel-policy/gavel/internal
            - github.com/gavel-policy/gavel/proto
          deny:
            - {pkg: github.com/gavel-policy/gavel, desc: the adapter holds no policy logic}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/gavel-policy/gavel]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
