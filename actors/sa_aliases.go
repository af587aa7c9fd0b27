package actors

import (
	"fmt"
	"math/bits"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/sa"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	causeAliases = "aliases"
	aliasRetry   = 5 * time.Second
)

// aliases keeps ports' GUID tables in step with the model.
type aliases struct {
	*administrator
	owed map[mad.GUID]uint32 // by port: a bit for each block to write. Those of a port that is away wait for it.
}

func (a *aliases) changing(e *events.AliasSet) {
	a.owe(e)
	if a.governor.policy.HasGroup(policy.Hypervisors) {
		a.loop.Soon(func() { a.rekey(e.Port.GUID) })
	}
	at := a.model.ByPortGUID(e.PortGUID)
	if !at.Valid() || !a.model.Port(at).Active && at.Port != 0 {
		return // its aliases were reported with it
	}
	for _, old := range a.model.Aliases(e.PortGUID) {
		if old.Index == e.Index {
			a.reports.service(mad.TrapPortOutOfService, a.model.Port(at), old.GUID)
		}
	}
	if e.GUID != 0 {
		a.reports.service(mad.TrapPortInService, a.model.Port(at), e.GUID)
	}
}

// rekey gives a hypervisor the P_Keys of the aliases that it now has.
func (a *aliases) rekey(node mad.GUID) {
	if dev := a.discovery.devices[node]; dev != nil && dev.committed && a.mayWrite() {
		a.activation.add(dev)
	}
}

func (a *aliases) owe(e *events.AliasSet) {
	a.owed[e.PortGUID] |= 1 << (e.Index / mad.GUIDBlockSize)
	a.loop.Soon(func() { a.write(e.PortGUID) })
}

func (a *aliases) write(port mad.GUID) {
	blocks, at := a.owed[port], a.model.ByPortGUID(port)
	if blocks == 0 || !at.Valid() || !a.mayWrite() {
		return
	}
	delete(a.owed, port)
	ref := a.model.Ref(at)
	for ; blocks != 0; blocks &= blocks - 1 {
		block := uint8(bits.TrailingZeros32(blocks))
		guids := sa.GUIDBlock(a.model, port, block)
		set := smp{port: at.Port, attribute: mad.AttrGUIDInfo, modifier: uint32(block), data: encoded(guids.Encode)}
		a.tell(a.discovery.devices[ref.GUID], exchange{set, new([mad.DataSize]byte)}, dispatch.Bulk, func(err error) {
			if err == nil {
				a.clear(ref, causeAliases)
				return
			}
			if a.owed[port] == 0 {
				a.loop.After(aliasRetry, func() { a.write(port) })
			}
			if a.owed[port] |= 1 << block; a.model.ByPortGUID(port).Valid() {
				a.raise(ref, causeAliases, fmt.Sprintf("%v does not take its alias GUIDs: %v; check its firmware", ref, err))
			}
		})
	}
}
