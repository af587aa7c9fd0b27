package main

import "runtime/debug"

type versionCommand struct{}

type version struct {
	Release string `json:"release"`
}

func (v version) String() string { return "weft " + v.Release }

func (versionCommand) Run(e *env) error { return e.print(version{release()}) }

// release is the version that the Go toolchain stamped on the binary.
func release() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
