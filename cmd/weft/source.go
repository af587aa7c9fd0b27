package main

import (
	"errors"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/internal/replay"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport/capture"
)

// namesFlag is embedded by every command that meets a fabric anew. A state folder has the names that its manager gave.
type namesFlag struct {
	NodeNameMap string `help:"A node name map, as infiniband-diags takes. Its names replace the nodes' own." env:"WEFT_NODE_NAME_MAP" placeholder:"FILE"`
}

func (n namesFlag) rename(m *formats.Model) error {
	names, err := formats.ReadNames(n.NodeNameMap)
	if err != nil {
		return err
	}
	return m.Rename(names)
}

// sourceFlags is embedded by every command that takes its fabric from files or from a state folder.
type sourceFlags struct {
	Paths []string `arg:"" optional:"" name:"path" help:"Files, folders of them, a recording, or a shape such as ft2:36. Without any, the state folder's fabric."`
	stateFlag
	atFlag
	namesFlag

	stateGiven bool // and not only by default
}

// AfterApply is called by the parser.
func (s *sourceFlags) AfterApply(line *kong.Context) error { //nolint:unparam // the parser wants this signature
	s.stateGiven = slices.ContainsFunc(line.Path, func(p *kong.Path) bool { return p.Flag != nil && p.Flag.Name == "state" })
	return nil
}

func (s *sourceFlags) load(e *env) (source, error) {
	if len(s.Paths) == 0 || s.stateGiven {
		return s.loadSource(e, s.At, s.folder(), s.Paths...)
	}
	return s.loadSource(e, s.At, "", s.Paths...)
}

// source is a fabric, and the files that came with it.
type source struct {
	*formats.Model
	files *formats.Files
}

// loadSource takes the fabric from state if that is set, or else from the paths, of which one may be a state folder, a recording or a shape.
func (n namesFlag) loadSource(e *env, at history.Moment, state control.Folder, paths ...string) (s source, err error) {
	if state == "" && store.Exists(paths[0]) {
		state, paths = control.Folder(paths[0]), paths[1:]
	}
	s.Model = &formats.Model{}
	switch {
	case state != "":
		s.Fabric, err = state.Fabric(e.ctx, at)
	case capture.Is(paths[0]):
		s.Fabric, err = replay.Fabric(paths[0], at)
		paths = paths[1:]
	case !at.IsZero():
		err = errors.New("only a state folder or a recording has earlier moments: a file has one")
	case shapes.IsShape(paths[0]):
		s.Fabric, err = shapes.Generate(paths[0])
		paths = paths[1:]
	}
	if err == nil {
		s.files, err = formats.Load(paths...)
	}
	switch {
	case err != nil:
	case s.Fabric == nil:
		s.Model, err = s.files.Model()
	case s.files.Discovered():
		err = errors.New("two fabrics were given: give one at a time, or compare them with weft diff")
	default:
		s.Fabric = s.Fork()
		err = s.files.Apply(s.Model)
	}
	if err == nil {
		err = n.rename(s.Model)
	}
	return s, err
}
