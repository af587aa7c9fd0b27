package fabric

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// MFT is a multicast forwarding table: the output ports for each MLID that has any.
type MFT map[mad.LID]PortSet

// Block is one position of one block of the table.
func (t MFT) Block(number, position int) (masks mad.MFTBlock) {
	for i := range masks {
		masks[i] = t[mad.MFTFirst(number)+mad.LID(i)].Mask(position)
	}
	return masks
}

// PortSet is a set of one switch's ports.
type PortSet [4]uint64

// Empty reports whether s has no port.
func (s PortSet) Empty() bool { return s == PortSet{} }

// Has reports whether port is in s.
func (s PortSet) Has(port uint8) bool { return s[port/64]>>(port%64)&1 == 1 }

// With is s and port.
func (s PortSet) With(port uint8) PortSet {
	s[port/64] |= 1 << (port % 64)
	return s
}

// Union is the ports in s or o.
func (s PortSet) Union(o PortSet) PortSet {
	return PortSet{s[0] | o[0], s[1] | o[1], s[2] | o[2], s[3] | o[3]}
}

// Without is the ports in s but not in o.
func (s PortSet) Without(o PortSet) PortSet {
	return PortSet{s[0] &^ o[0], s[1] &^ o[1], s[2] &^ o[2], s[3] &^ o[3]}
}

// Len is the number of ports.
func (s PortSet) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// Ports lists the ports in order.
func (s PortSet) Ports() []int {
	ports := make([]int, 0, s.Len())
	for i, word := range s {
		for ; word != 0; word &= word - 1 {
			ports = append(ports, i*64+bits.TrailingZeros64(word))
		}
	}
	return ports
}

// Mask is the 16 ports of one position, as a table block holds them.
func (s PortSet) Mask(position int) uint16 {
	return uint16(s[position/4] >> (position % 4 * mad.MFTPositionSize))
}

// WithMask is s and the ports that mask names at a position.
func (s PortSet) WithMask(position int, mask uint16) PortSet {
	s[position/4] |= uint64(mask) << (position % 4 * mad.MFTPositionSize)
	return s
}

// MFTPositions is how many positions each block of a switch's multicast table has.
func (n *Node) MFTPositions() int { return int(n.NumPorts)/mad.MFTPositionSize + 1 }

func (f *Fabric) routeMulticast(r events.MulticastRoutes) error {
	return f.onNode(r.Node, func(n *Node) error {
		table := shared[map[mad.LID]PortSet]{n.MFT, n.mftOwner}
		n.MFT, n.mftOwner = editMap(f, &table), f.generation
		for _, entry := range r.Entries {
			var set PortSet
			for _, port := range entry.Ports {
				if port < 0 || port > int(n.NumPorts) {
					return fmt.Errorf("%v has no port %d for MLID 0x%04x", r.Node, port, uint32(entry.MLID))
				}
				set = set.With(uint8(port))
			}
			if n.MFT[entry.MLID] = set; set.Empty() {
				delete(n.MFT, entry.MLID)
			}
		}
		return nil
	})
}

func (n *Node) appendMFT(all []events.Body) []events.Body {
	if len(n.MFT) == 0 {
		return all
	}
	found := &events.MulticastFound{}
	found.Node = n.Ref()
	for _, mlid := range slices.Sorted(maps.Keys(n.MFT)) {
		found.Entries = append(found.Entries, events.MulticastEntry{MLID: mlid, Ports: n.MFT[mlid].Ports()})
	}
	return append(all, found)
}
