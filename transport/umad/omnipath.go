package umad

import (
	"fmt"
	"time"

	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// Dialect is the kind of hardware that the port is.
func (p *Port) Dialect() mad.Dialect { return p.gsi.dialect }

// managementKey is where an Omni-Path port's table holds its best key for management, as last seen.
type managementKey struct {
	index uint16
	until time.Time
}

// keyLifetime is how long a change of the table by the driver, or by another manager, can go unnoticed.
const keyLifetime = 100 * time.Millisecond

// managementIndex finds P_Key 0xffff, or else 0x7fff. Devices drop an SMP with any other.
func (p *Port) managementIndex() uint16 {
	now := p.loop.Now()
	if now.Before(p.key.until) {
		return p.key.index
	}
	p.key.until = now.Add(keyLifetime)
	file := func(index uint16) string { return p.gsi.file(fmt.Sprint("pkeys/", index)) }
	if mad.PKey(number(p.kernel.sysfs, file(p.key.index))) == mad.FullManagementPKey {
		return p.key.index
	}
	for index := range uint16(len(mad.PKeyBlock{})) { // an HFI has half a block
		if key := mad.PKey(number(p.kernel.sysfs, file(index))); key.Partition() == mad.LimitedManagementPKey {
			if p.key.index = index; key == mad.FullManagementPKey {
				break
			}
		}
	}
	return p.key.index
}

// A LID too long for the kernel's header travels in the low half of a GID with this mark.
const extendedLIDMark mad.GUID = 0x00066a << 40

// outbound gives a packet the address that an Omni-Path port needs.
func (p *Port) outbound(to transport.Address) transport.Address {
	to.PKeyIndex = p.managementIndex()
	if to.LID > mad.PermissiveLID && !to.GRH.Present {
		to.GRH = transport.GRH{Present: true, HopLimit: 1, GID: mad.NewGID(mad.DefaultPrefix, extendedLIDMark|mad.GUID(to.LID))}
	}
	return to
}

// inbound completes the address of a packet that reached an Omni-Path port.
func (p *Port) inbound(from transport.Address, b []byte) transport.Address {
	var h mad.Header
	if h.Decode(b) == nil && h.Class == mad.ClassSubnDirected && h.HopCount == 0 {
		p.key.until = time.Time{} // it may answer a Set of our own table
	}
	if guid := from.GRH.GID.GUID(); from.GRH.Present && guid>>32 == extendedLIDMark>>32 {
		from.LID = mad.LID(guid).Narrow()
	}
	return from
}

// minWrite is the shortest MAD that the kernel takes, 36 bytes, in Omni-Path's units of eight.
const minWrite = 40
