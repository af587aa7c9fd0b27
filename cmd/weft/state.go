package main

import (
	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/history"
)

// stateFlag is embedded by every command that works on a state folder.
type stateFlag struct {
	State string `help:"The manager's state folder, by default ${default}." default:"/var/lib/weft" env:"WEFT_STATE" placeholder:"DIR"`
}

func (s stateFlag) folder() control.Folder { return control.Folder(s.State) }

// atFlag is embedded by every command that can look at the past.
type atFlag struct {
	At history.Moment `help:"Look at an earlier moment: a sequence number, or a time like 03:12, \"yesterday 23:50\" or \"10m ago\"." placeholder:"SEQ|TIME"`
}
