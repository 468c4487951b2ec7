version: "2"

run:
  allow-parallel-runners: true
  build-tags: [valkey]

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/toolpool/toolpool]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - godox
    - loggercheck
    - makezero
    - mirror
    - modernize
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign

  exclusions:
    presets: [std-error-handling]

  settings:
    gocritic:
      disabled-checks: [ifElseChain] # a matter of taste
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: error-return
        - name: errorf
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: time-equal
        - name: var-naming

    # Imports run one way:
    # cmd → internal/cli → internal/daemon → internal/config → server → pool → internal/upstream → classify
    # Tests may import what they like.
    depguard:
      rules:
        classify-is-pure:
          files: ["${base-path}/classify/**", "!$test"]
          allow: [$gostd]
        below-pool:
          files: ["${base-path}/internal/{upstream,store,glob,rawjson,redact}/**", "!$test"]
          deny:
            - { pkg: github.com/toolpool/toolpool/pool, desc: pool sits above this package }
        below-server:
          files: ["${base-path}/{pool,internal/{upstream,store,glob,rawjson,redact}}/**", "!$test"]
          deny:
            - { pkg: github.com/toolpool/toolpool/server, desc: server sits above this package }
            - { pkg: github.com/toolpool/toolpool/gen, desc: the pool knows nothing of gRPC }
            - { pkg: google.golang.org/grpc, desc: the pool knows nothing of gRPC }
            - { pkg: google.golang.org/protobuf, desc: the pool knows nothing of gRPC }
        below-config:
          files: ["${base-path}/{server,pool,internal/{upstream,store,glob,rawjson,redact}}/**", "!$test"]
          deny:
            - { pkg: github.com/toolpool/toolpool/internal/config, desc: config sits above this package }
        below-daemon:
          files: ["${base-path}/{server,pool,internal/{config,upstream,store,glob,rawjson,redact}}/**", "!$test"]
          deny:
            - { pkg: github.com/toolpool/toolpool/internal/daemon, desc: daemon sits above this package }
        below-cli:
          files: ["!${base-path}/{cmd,internal/cli}/**", "!$test"]
          deny:
            - { pkg: github.com/toolpool/toolpool/internal/cli, desc: only cmd imports the command line }
        mcp-go:
          files: ["!${base-path}/{e2e,internal/{upstream,demo,testing/mcptest}}/**", "!$test"]
          deny:
            - { pkg: github.com/mark3labs/mcp-go, desc: go through internal/upstream }
