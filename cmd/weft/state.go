package main

// stateFlag is embedded by every command that works on a state folder.
type stateFlag struct {
	State string `help:"The manager's state folder." default:"/var/lib/weft" env:"WEFT_STATE" placeholder:"DIR"`
}
