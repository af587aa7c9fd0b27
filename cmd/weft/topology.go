package main

import (
	"errors"
	"strings"

	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/history"
)

type topologyCommand struct {
	sourceFlags
	formatFlags
}

// formatFlags is embedded by every command that prints a whole fabric.
type formatFlags struct {
	Format string `help:"Print text, ibnetdiscover (which simulators load), graphviz, slurm (topology.conf) or hosts (in the order that suits ring collectives); or write topo or opensm files." enum:"text,ibnetdiscover,graphviz,slurm,hosts,topo,opensm" default:"text"`
	Out    string `help:"The folder for topo or opensm files." placeholder:"DIR"`
}

// written is the files that a command wrote.
type written struct {
	Files []string `json:"files,omitzero"`
}

func (w written) String() string { return "Wrote " + strings.Join(w.Files, "\nWrote ") }

func (c *topologyCommand) Run(e *env) error {
	if err := c.check(e); err != nil {
		return err
	}
	s, err := c.load(e)
	if err != nil {
		return err
	}
	return c.write(e, s)
}

func (c formatFlags) check(e *env) error {
	switch several := c.Format == "topo" || c.Format == "opensm"; {
	case several != (c.Out != ""):
		return errors.New("--out DIR goes with --format topo and --format opensm, which write several files")
	case e.json && !several && c.Format != "text":
		return errors.New("--json and --format each choose a form: give one")
	}
	return nil
}

func (c formatFlags) write(e *env, s source) error {
	var outputs []formats.Output
	switch c.Format {
	case "ibnetdiscover":
		return formats.WriteIBNetDiscover(e.stdout, s.Fabric)
	case "graphviz":
		return formats.WriteGraphviz(e.stdout, s.Fabric)
	case "slurm":
		return formats.WriteSlurm(e.stdout, s.Fabric)
	case "hosts":
		return writeHostOrder(e.stdout, s.Fabric)
	case "topo":
		outputs = formats.Topo(s.Model)
	case "opensm":
		lanes, err := s.files.Lanes(s.Model)
		if err != nil {
			return err
		}
		outputs = formats.Dumps(s.Fabric, lanes)
	default:
		return e.print(history.TopologyOf(s.Fabric))
	}
	files, err := formats.WriteFolder(c.Out, outputs)
	if err != nil {
		return err
	}
	return e.print(written{files})
}
