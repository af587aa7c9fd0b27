version: "2"

linters:
  default: standard
  enable:
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    errcheck:
      exclude-functions:
        - (*bufio.Writer).WriteString # Flush reports it
        - (*strings.Builder).WriteString
  exclusions:
    presets:
      - std-error-handling
    rules:
      # Every event has these two methods, and events.Body documents them.
      - path: ^events/
        text: exported method \w+\.(Kind|String) should have comment

formatters:
  enable:
    - gofmt
    - goimports
