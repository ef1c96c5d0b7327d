version: "2"
run:
  build-tags: [interop]
linters:
  enable:
    - errorlint
    - gocritic
    - gosec
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    nolintlint:
      allow-unused: true # versions of the linter differ in what they report
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
  exclusions:
    rules:
      # Tests, their helpers and benchmarks start processes, and want seeded random numbers.
      - path: (_test\.go|internal/test/harness/|internal/test/redistest/|internal/test/history/|bench/)
        linters: [gosec]
      # The suites import their harness with a dot.
      - path: _test\.go
        text: dot-imports
        linters: [revive]
      # Examples read as programs do.
      - path: example.*_test\.go
        linters: [errcheck, gocritic]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/leash/leash]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
