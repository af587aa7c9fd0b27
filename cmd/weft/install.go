package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/alecthomas/kong"

	"github.com/weft-fabric/weft/internal/doctor"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/manual"
)

type installCommands struct {
	Doctor     doctorCommand     `cmd:"" help:"Check that this machine can manage its fabric: driver, permissions, port and other managers."`
	Version    versionCommand    `cmd:"" help:"Print the release."`
	Man        manCommand        `cmd:"" help:"Print the manual page, for man -l -."`
	Completion completionCommand `cmd:"" help:"Print the script that completes commands in a shell."`
	Complete   completeCommand   `cmd:"" hidden:"" passthrough:""`
}

type doctorCommand struct {
	stateFlag
	portFlags
	namesFlag
	MKey keyFile `name:"m-key-file" help:"A file with the M_Key, if SMPs need one." placeholder:"FILE"`
}

func (c doctorCommand) Run(e *env) error {
	names, err := formats.ReadNames(c.NodeNameMap)
	if err != nil {
		return err
	}
	report := doctor.Examine(e.ctx, doctor.Options{State: c.folder(), Open: c.open, MKey: c.MKey.Key, Names: names})
	if err := e.ctx.Err(); err != nil {
		return err
	}
	return e.verdict(report, report.Faulty())
}

type versionCommand struct{}

type version struct {
	Release  string `json:"release"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (v version) String() string { return fmt.Sprintf("weft %s (%s, %s)", v.Release, v.Go, v.Platform) }

func (versionCommand) Run(e *env) error {
	return e.print(version{release(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH})
}

// packaged is set by the linker, for a package.
var packaged string

// release is the package's version, or else the one that the Go toolchain stamped on the binary.
func release() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(packaged, info.Main.Version, "(devel)")
	}
	return "(devel)"
}

// document is text for another program.
type document struct {
	Text string `json:"text"`
}

func (d document) String() string { return d.Text }

type manCommand struct{}

func (manCommand) Run(e *env, line *kong.Context) error {
	return e.print(document{manual.Page(line.Model.Node, release())})
}

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of bash, zsh and fish."`
}

func (c completionCommand) Run(e *env) error { return e.print(document{manual.Script(c.Shell)}) }

// completeCommand is what those scripts call, with the words up to the cursor.
type completeCommand struct {
	Words []string `arg:"" optional:""`
}

func (c completeCommand) Run(e *env, line *kong.Context) error {
	for _, word := range manual.Complete(line.Model.Node, c.Words) {
		if err := e.print(document{word}); err != nil {
			return err
		}
	}
	return nil
}
