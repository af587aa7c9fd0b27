package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/formats"
)

// configFlags are embedded by every command that reads a configuration.
type configFlags struct {
	Config     string `help:"The configuration file." placeholder:"FILE"`
	Partitions string `help:"A partitions.conf in OpenSM's format." placeholder:"FILE"`
}

func (c configFlags) files() config.Files {
	return config.Files{Config: c.Config, Partitions: c.Partitions}.Absolute()
}

// loadConfig reads a configuration, and checks its settings too.
func loadConfig(files config.Files, line *kong.Context) (*config.Config, error) {
	c, err := config.Load(files)
	if err != nil {
		return nil, err
	}
	run, err := settle(c, line)
	if err != nil {
		return nil, err
	}
	if _, err := formats.ReadNames(run.NodeNameMap); err != nil {
		return nil, err
	}
	engine, err := run.engine()
	if err == nil && engine.Layered() {
		err = c.Locate(c.Policy.FitsLayers())
	}
	return c, err
}

// commandLineOnly are the flags that say what one run is for, or where the rest is found.
var commandLineOnly = []string{"help", "config", "partitions", "state", "once", "discard-partitions"}

// settle returns the run that a configuration asks for, under the flags that line gives.
// Every flag of run is thus a setting of the file, with the same name and the same checks.
func settle(c *config.Config, line *kong.Context) (run runCommand, err error) {
	parser := kong.Must(&run)
	if _, err := parser.Parse(nil); err != nil {
		return run, err
	}
	flags := map[string]*kong.Flag{}
	for _, flag := range parser.Model.Flags {
		flags[flag.Name] = flag
	}
	for _, name := range slices.Sorted(maps.Keys(c.Flags)) {
		if flags[name] == nil || slices.Contains(commandLineOnly, name) {
			known := slices.DeleteFunc(slices.Sorted(maps.Keys(flags)), func(name string) bool { return slices.Contains(commandLineOnly, name) })
			return run, c.Errorf(name, "there is no setting %.60q: use a section, or one of %s", name, strings.Join(known, ", "))
		}
		value := kong.Token{Type: kong.FlagValueToken, Value: c.Flags[name]}
		if holder := flags[name].PlaceHolder; holder == "FILE" || holder == "PATH" {
			value.Value = c.Path(c.Flags[name])
		}
		if err := flags[name].Parse(kong.ScanFromTokens(value), flags[name].Target); err != nil {
			return run, c.Errorf(name, "%s", strings.TrimPrefix(err.Error(), "--"))
		}
	}
	if err := run.check(); err != nil {
		return run, c.Errorf("", "%w", err)
	}
	for _, part := range line.Path {
		if part.Flag != nil && flags[part.Flag.Name] != nil {
			override(flags, part.Flag)
		}
	}
	return run, run.check()
}

// override puts a flag in place of the file's setting, and of those that exclude it, as --device does ibsim.
func override(settings map[string]*kong.Flag, given *kong.Flag) {
	for _, setting := range settings {
		if slices.ContainsFunc(setting.Xor, func(group string) bool { return slices.Contains(given.Xor, group) }) {
			setting.Target.SetZero()
		}
	}
	settings[given.Name].Target.Set(given.Target)
}
