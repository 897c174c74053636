# Every module uses this file: golangci-lint finds it from their folders too.
version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
  settings:
    # The import table of docs/architecture.md. Tests may reach further.
    depguard:
      rules:
        # fleet is for users' programs. poolroll itself imports the packages that it stands for.
        no-fleet:
          files: ["$all", "!$test", "!**/internal/testkit/released/**"]
          list-mode: lax
          deny:
            - {pkg: github.com/poolroll/poolroll/fleet, desc: import the package under internal/rules}
        pure:
          files: ["**/fleet/**", "**/internal/rules/**", "**/internal/lists/**", "**/internal/packed/**", "**/internal/quoted/**", "**/internal/text/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/poolroll/poolroll/internal/lists
            - github.com/poolroll/poolroll/internal/packed
            - github.com/poolroll/poolroll/internal/quoted
            - github.com/poolroll/poolroll/internal/rules
            - github.com/poolroll/poolroll/internal/text
            - github.com/google/jsonschema-go
            - go.yaml.in/yaml/v3
            - sigs.k8s.io/yaml
            - k8s.io/api
            - k8s.io/component-helpers
            - k8s.io/klog
          deny:
            - {pkg: log, desc: rules do no I/O}
            - {pkg: net$, desc: rules do no I/O}
            - {pkg: net/http, desc: rules do no I/O}
            - {pkg: os, desc: rules do no I/O}
        # The order of internal/rules/doc.go.
        rules-strictyaml:
          files: ["**/internal/rules/strictyaml/**", "!$test"]
          list-mode: lax
          deny: &rules
            - {pkg: github.com/poolroll/poolroll/internal/rules, desc: internal/rules/doc.go says which rules may import which}
        rules-flaw:
          files: ["**/internal/rules/flaw/**", "!$test"]
          list-mode: lax
          allow: [github.com/poolroll/poolroll/internal/rules/strictyaml]
          deny: *rules
        rules-spec:
          files: ["**/internal/rules/spec/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolroll/poolroll/internal/rules/flaw
            - github.com/poolroll/poolroll/internal/rules/strictyaml
          deny: *rules
        rules-nodepool:
          files: ["**/internal/rules/nodepool/**", "!$test"]
          list-mode: lax
          allow: [github.com/poolroll/poolroll/internal/rules/spec]
          deny: *rules
        rules-clusterstate:
          files: ["**/internal/rules/clusterstate/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolroll/poolroll/internal/rules/nodepool
            - github.com/poolroll/poolroll/internal/rules/spec
          deny: *rules
        rules-drains:
          files: ["**/internal/rules/drains/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolroll/poolroll/internal/rules/clusterstate
            - github.com/poolroll/poolroll/internal/rules/nodepool
            - github.com/poolroll/poolroll/internal/rules/spec
          deny: *rules
        rules-recovery:
          files: ["**/internal/rules/recovery/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolroll/poolroll/internal/rules/clusterstate
            - github.com/poolroll/poolroll/internal/rules/nodepool
            - github.com/poolroll/poolroll/internal/rules/spec
          deny: *rules
        rules-ledger:
          files: ["**/internal/rules/ledger/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolroll/poolroll/internal/rules/nodepool
            - github.com/poolroll/poolroll/internal/rules/spec
          deny: *rules
        rules-rollout:
          files: ["**/internal/rules/rollout/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolroll/poolroll/internal/rules/clusterstate
            - github.com/poolroll/poolroll/internal/rules/drains
            - github.com/poolroll/poolroll/internal/rules/nodepool
            - github.com/poolroll/poolroll/internal/rules/recovery
            - github.com/poolroll/poolroll/internal/rules/spec
          deny: *rules
        rules-permits:
          files: ["**/internal/rules/permits/**", "!$test"]
          list-mode: lax
          allow: [github.com/poolroll/poolroll/internal/rules/spec]
          deny: *rules
        rules-runs:
          files: ["**/internal/rules/runs/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolroll/poolroll/internal/rules/clusterstate
            - github.com/poolroll/poolroll/internal/rules/drains
            - github.com/poolroll/poolroll/internal/rules/nodepool
            - github.com/poolroll/poolroll/internal/rules/permits
            - github.com/poolroll/poolroll/internal/rules/spec
          deny: *rules
        rules-review:
          files: ["**/internal/rules/review/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolroll/poolroll/internal/rules/clusterstate
            - github.com/poolroll/poolroll/internal/rules/ledger
            - github.com/poolroll/poolroll/internal/rules/nodepool
            - github.com/poolroll/poolroll/internal/rules/recovery
            - github.com/poolroll/poolroll/internal/rules/runs
            - github.com/poolroll/poolroll/internal/rules/spec
          deny: *rules
        rules-inventory:
          files: ["**/internal/rules/inventory/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolroll/poolroll/internal/rules/nodepool
            - github.com/poolroll/poolroll/internal/rules/spec
          deny: *rules
        rules-journey:
          files: ["**/internal/rules/journey/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolroll/poolroll/internal/rules/clusterstate
            - github.com/poolroll/poolroll/internal/rules/nodepool
            - github.com/poolroll/poolroll/internal/rules/runs
            - github.com/poolroll/poolroll/internal/rules/spec
          deny: *rules
        rules-rehearsal:
          files: ["**/internal/rules/rehearsal/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolroll/poolroll/internal/rules/clusterstate
            - github.com/poolroll/poolroll/internal/rules/drains
            - github.com/poolroll/poolroll/internal/rules/nodepool
            - github.com/poolroll/poolroll/internal/rules/review
            - github.com/poolroll/poolroll/internal/rules/runs
            - github.com/poolroll/poolroll/internal/rules/spec
          deny: *rules
        rules-hpa:
          files: ["**/internal/rules/hpa/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolroll/poolroll/internal/rules/clusterstate
            - github.com/poolroll/poolroll/internal/rules/flaw
            - github.com/poolroll/poolroll/internal/rules/spec
            - github.com/poolroll/poolroll/internal/rules/strictyaml
          deny: *rules
        providers:
          files: ["**/providers/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolroll/poolroll/internal/calls
            - github.com/poolroll/poolroll/internal/lists
            - github.com/poolroll/poolroll/internal/poolkind$
            - github.com/poolroll/poolroll/internal/probe
            - github.com/poolroll/poolroll/internal/rules
            - github.com/poolroll/poolroll/internal/text
            - github.com/poolroll/poolroll/providers
          deny: &ours
            - {pkg: github.com/poolroll/poolroll, desc: docs/architecture.md says what each folder may import}
        events:
          files: ["**/events/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolroll/poolroll/internal/lists
            - github.com/poolroll/poolroll/internal/rules
            - github.com/poolroll/poolroll/internal/text
          deny: *ours
        activities:
          files: ["**/activities/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolroll/poolroll/activities
            - github.com/poolroll/poolroll/events
            - github.com/poolroll/poolroll/internal/calls
            - github.com/poolroll/poolroll/internal/lists
            - github.com/poolroll/poolroll/internal/memos
            - github.com/poolroll/poolroll/internal/packed
            - github.com/poolroll/poolroll/internal/poolkind$
            - github.com/poolroll/poolroll/internal/probe
            - github.com/poolroll/poolroll/internal/rules
            - github.com/poolroll/poolroll/internal/signin
            - github.com/poolroll/poolroll/internal/text
            - github.com/poolroll/poolroll/providers$
          deny: *ours
        workflows:
          files: ["**/workflows/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolroll/poolroll/activities$
            - github.com/poolroll/poolroll/internal/lists
            - github.com/poolroll/poolroll/internal/memos
            - github.com/poolroll/poolroll/internal/packed
            - github.com/poolroll/poolroll/internal/quoted
            - github.com/poolroll/poolroll/internal/rules
            - github.com/poolroll/poolroll/internal/text
            - github.com/poolroll/poolroll/workflows/internal
          deny: *ours
        sandbox:
          files: ["**/sandbox/**"]
          list-mode: lax
          allow: [github.com/poolroll/poolroll/sandbox]
          deny: *ours
    errcheck:
      exclude-functions:
        # A failed write to the terminal leaves nowhere to report it.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: error-return
        - name: indent-error-flow
        - name: receiver-naming

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
