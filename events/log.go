package events

import "fmt"

var logKinds = []Body{&LogGap{}}

// LogGap stands for a run of events that the log does not hold, and has the
// position of the last of them. A model kept from events must start again from a snapshot.
type LogGap struct {
	First  uint64 `json:"first"`
	Last   uint64 `json:"last"`
	Reason string `json:"reason"`
}

func (*LogGap) Kind() Kind { return "log.gap" }
func (e *LogGap) String() string {
	return fmt.Sprintf("events %d to %d are not in the log%s", e.First, e.Last, because(e.Reason))
}
