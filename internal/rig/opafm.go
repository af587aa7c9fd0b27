package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// Where Debian keeps opa-fm's subnet manager, and the configuration that it ships with.
const (
	OPAFMProgram = "/usr/lib/opa-fm/runtime/sm"
	opafmShipped = "/etc/opa-fm/opafm.xml"
)

// OPAFMConfig is opa-fm's shipped configuration without its performance manager or files outside its folder, and with some changes.
// Each is written as Sm/AdaptiveRouting/Enable=1: the elements that lead to one, and its new text.
func OPAFMConfig(changes ...string) (string, error) {
	shipped, err := os.ReadFile(opafmShipped)
	config := regexp.MustCompile(`(?s)<!--.*?-->`).ReplaceAllString(string(shipped), "")
	for _, change := range append([]string{"Pm/Start=0", "Pm/ShortTermHistory/Enable=0", "Shared/CoreDumpLimit=0"}, changes...) {
		if err == nil {
			config, err = setElement(config, change)
		}
	}
	return config, err
}

// setElement changes the first element on a path, or adds it to its parent.
func setElement(config, change string) (string, error) {
	path, value, _ := strings.Cut(change, "=")
	names, start, end := strings.Split(path, "/"), 0, len(config)
	for i, name := range names {
		before, rest, found := strings.Cut(config[start:end], "<"+name+">")
		inside, _, _ := strings.Cut(rest, "</"+name+">")
		switch {
		case found:
			start += len(before) + len(name) + len("<>")
			end = start + len(inside)
		case i == 0 || i < len(names)-1:
			return "", fmt.Errorf("%s has no element %s for %s", opafmShipped, name, change)
		default:
			start, value = end, fmt.Sprintf("<%s>%s</%[1]s>", name, value)
		}
	}
	return config[:start] + value + config[end:], nil
}

// OPAFM is opa-fm's subnet manager, running. Its Log is the manager's own.
type OPAFM struct{ *Process }

// StartOPAFM runs cmd, which is OPAFMProgram made ready for a simulator, on a configuration. Its files go in cmd.Dir.
func StartOPAFM(cmd *exec.Cmd, config string) (*OPAFM, error) {
	file, log := filepath.Join(cmd.Dir, "opafm.xml"), filepath.Join(cmd.Dir, "opafm.log")
	config, err := setElement(config, "Shared/LogFile="+log)
	if err = errors.Join(err, os.WriteFile(file, []byte(config), 0o600)); err != nil {
		return nil, err
	}
	cmd.Args = append(cmd.Args, "-n", "-e", "sm_0", "-X", file)
	cmd.Cancel = func() error { return cmd.Process.Kill() } // it takes seconds to stop in good order
	p, err := Start(cmd, log)
	return &OPAFM{p}, err
}

// Sweeps is the number of sweeps that it has completed.
func (o *OPAFM) Sweeps() int { return strings.Count(o.Log(), "DISCOVERY CYCLE END") }

// Complaints lists the warnings and errors in its log.
func (o *OPAFM) Complaints() []string {
	return regexp.MustCompile(`(?m)^.*\b(WARN|ERROR|FATAL)\b.*$`).FindAllString(o.Log(), -1)
}
