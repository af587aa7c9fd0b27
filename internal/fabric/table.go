package fabric

import (
	"bytes"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// Table is a linear forwarding table: the output port for each LID.
type Table []byte

// Out is the port for lid, or mad.NoRoute.
func (t Table) Out(lid mad.LID) uint8 {
	if int(lid) >= len(t) {
		return mad.NoRoute
	}
	return t[lid]
}

// Resized returns a copy that is cut, or padded with mad.NoRoute, to size entries.
func (t Table) Resized(size int) Table {
	resized := make(Table, size)
	for i := copy(resized, t); i < size; i++ {
		resized[i] = mad.NoRoute
	}
	return resized
}

// Diff lists the blocks in which t differs from old, with neighbours joined
// into one run. Blocks beyond old's end always differ. The runs share t's memory.
func (t Table) Diff(old Table) (runs []events.Run) {
	for at := 0; at < len(t); at += mad.LFTBlockSize {
		end := min(at+mad.LFTBlockSize, len(t))
		if end <= len(old) && bytes.Equal(t[at:end], old[at:end]) {
			continue
		}
		if last := len(runs) - 1; last >= 0 && int(runs[last].First)+len(runs[last].Ports) == at {
			runs[last].Ports = t[runs[last].First:end]
		} else {
			runs = append(runs, events.Run{First: mad.LID(at), Ports: t[at:end]})
		}
	}
	return runs
}

// Routed reports whether any switch is known to hold a table.
func (f *Fabric) Routed() bool {
	for n := range f.Nodes() {
		if len(n.LFT) > 0 {
			return true
		}
	}
	return false
}

// WithoutTables returns a fork that holds no linear forwarding tables, and folds none in. They are most of a large fabric's memory.
func (f *Fabric) WithoutTables() *Fabric {
	fork := f.Fork()
	fork.tableless = true
	for n := range f.Nodes() {
		if n.LFT != nil {
			fork.editNode(n.ID).LFT = nil
		}
	}
	return fork
}
