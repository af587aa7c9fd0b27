# Run `task --list` to see these. Without Task: go run github.com/go-task/task/v3/cmd/task@v3.54.0 --list
version: "3"

tasks:
  build:
    desc: Build the static binary, ./weft
    cmd: CGO_ENABLED=0 go build -o weft ./cmd/weft

  package:
    desc: "Build archives, a .deb and an .rpm in dist/, for amd64 and arm64 or as in: task package -- amd64"
    cmd: packaging/build {{.CLI_ARGS}}

  test:
    desc: Run the tests; those that need a missing program skip
    cmd: go test {{.CLI_ARGS}} ./...

  test:race:
    desc: Run the tests under the race detector
    cmd: go test -race {{.CLI_ARGS}} ./...

  test:driver:
    desc: Test the umad transport against Linux's own driver, in a virtual machine
    cmd: transport/umad/testdata/vm.sh {{.CLI_ARGS}}

  test:kill:
    desc: Kill a manager under load 200 times, and check its log, its stream and its LIDs each time
    cmd: go test ./cmd/weft -run '^TestKilledAtAnyMoment$' -v -timeout 30m -kills 200

  test:month:
    desc: Run a manager for 30 simulated days with faults, and check that memory and disk are flat
    cmd: go test ./internal/daemon -run '^TestAMonth$' -v -timeout 30m -full-month

  soak:
    desc: Run the whole manager under every fault at once, for SEEDS (10000) seeds from FIRST (0)
    cmd: go test ./actors -run '^TestSoak$' -timeout 3h -seeds {{.SEEDS | default "10000"}} -seed {{.FIRST | default "0"}}

  soak:planted:
    desc: Plant bugs in the manager, one at a time, and require the soak to catch each
    cmd: go test ./actors -run '^TestPlantedBugs$' -v -timeout 1h -plant

  lint:
    desc: Run go vet and golangci-lint
    cmd: .ci/lint {{.CLI_ARGS}}

  fuzz:
    desc: Run every fuzz target, each for TIME (10s)
    cmd: |
      grep -ro --include='*_test.go' '^func Fuzz\w*' . | while IFS=': ' read -r file _ target; do
        go test -run '^$' -fuzz "^$target\$" -fuzztime {{.TIME | default "10s"}} "$(dirname "$file")" || exit
      done

  bench:
    desc: "Race Weft against OpenSM, as in: task bench -- ft3:36:36 my.ibnd --runs 1"
    deps: [build]
    dir: "{{.USER_WORKING_DIR}}"
    cmds:
      - go -C {{shellQuote .ROOT_DIR}} build -o dist/ ./cmd/weft-bench
      - "{{shellQuote .ROOT_DIR}}/dist/weft-bench --weft {{shellQuote .ROOT_DIR}}/weft {{.CLI_ARGS}}"

  bench:scale:
    desc: Time every command, SA record, HTTP endpoint and NATS request at 686, 3,920 and 43,904 hosts
    cmds:
      - task: bench
        vars: {CLI_ARGS: --tour ft3:14:14 ft3:28:20 ft3:56:56}

  bench:go:
    desc: Run the Go benchmarks
    cmd: go test -run '^$' -bench . -benchmem {{.CLI_ARGS}} ./...
