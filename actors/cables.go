package actors

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

// Cable is what the plug in a switch's port says of itself.
type Cable struct {
	Port   events.Port `json:"port"`
	Vendor string      `json:"vendor"`
	Part   string      `json:"part"`
	Serial string      `json:"serial"`
}

func (c Cable) String() string {
	return fmt.Sprintf("%v: %s %s, serial number %s", c.Port, c.Vendor, c.Part, c.Serial)
}

// readCables reads the plug in one port of a switch or, for port 0, in each.
type readCables struct {
	port  uint8
	found []*Cable // by port number
}

func (readCables) lane() laneID { return cablesLane }

// Cables asks a switch about the cable at a target, or about all of its cables.
func (m *Manager) Cables(target string, done func([]Cable, error)) {
	e, err := (&execution{Manager: m, Command: Command{Target: target}}).target()
	switch {
	case err != nil:
	case m.wire() == mad.OmniPath:
	case !m.mayWrite():
		err = errNotMaster // the query is a Set
	case e.device.info.VendorID != mad.VendorMellanox:
		err = fmt.Errorf("%v is of vendor 0x%06x, and Weft can ask only Mellanox and NVIDIA switches about cables", e.device.ref(), e.device.info.VendorID)
	}
	if err != nil {
		done(nil, err)
		return
	}
	t := readCables{e.num, make([]*Cable, len(e.device.seen))}
	m.tell(e.device, t, dispatch.Background, func(err error) {
		var cables []Cable
		for _, cable := range t.found {
			if cable != nil {
				cables = append(cables, *cable)
			}
		}
		if err == nil && cables == nil {
			err = errors.New("no plug there can be read")
		}
		if err != nil {
			err = fmt.Errorf("%v offers no cable data: %w", e.device.ref(), err)
		}
		done(cables, err)
	})
}

// query reads a register whose index is its first bytes. Use is not called if the firmware has none such.
func (j *job) query(id uint16, words uint8, index []byte, use func(data []byte)) {
	r := mad.Register{ID: id, Method: mad.RegisterQuery, Words: words}
	copy(r.Data[:], index)
	j.send(smp{attribute: mad.AttrRegister, data: encoded(r.Encode)}, func(data []byte) {
		if r.Decode(data); r.Status == 0 {
			use(r.Data[:])
		}
	})
}

// readCables goes through the firmware's own numbers for ports, which are not InfiniBand's.
func (infiniBand) readCables(n *nodeActor, j *job, t readCables) {
	j.each(min(2*int(n.info.NumPorts), mad.MaxPorts), func(i int) {
		local := []byte{0, byte(i + 1)}
		j.query(mad.RegisterPLIB, 4, local, func(data []byte) {
			if num := data[3]; num > 0 && num <= n.info.NumPorts && (t.port == 0 || t.port == num) {
				j.query(mad.RegisterPMLP, 11, local, func(data []byte) {
					if lanes, module := data[3], data[7]; lanes > 0 {
						n.readPlug(j, module, num, t.found)
					}
				})
			}
		})
	})
}

func (n *nodeActor) readPlug(j *job, module, num uint8, found []*Cable) {
	const address = 0x50
	n.describePlug(num, found, func(offset uint8, use func([]byte)) {
		j.query(mad.RegisterMCIA, 8, []byte{1: module, 4: address, 7: offset, 11: plugFieldSize}, func(data []byte) {
			if status := data[3]; status == 0 {
				use(data[16:])
			}
		})
	})
}

func (omniPath) readCables(n *nodeActor, j *job, t readCables) {
	j.each(int(n.info.NumPorts), func(i int) {
		num := uint8(i + 1)
		if t.port != 0 && t.port != num {
			return
		}
		n.describePlug(num, t.found, func(offset uint8, use func([]byte)) {
			empty := func(mad.Status) {}
			j.send(smp{attribute: mad.AttrCableInfo, modifier: mad.CableInfoModifier(num, int(offset), plugFieldSize), refused: empty}, use)
		})
	})
}

const plugFieldSize = 16

// describePlug goes through a plug's memory, of which read gives one field at a time.
func (n *nodeActor) describePlug(num uint8, found []*Cable, read func(offset uint8, use func([]byte))) {
	const firstCMIS = 0x18
	read(0, func(identifier []byte) {
		offsets := [...]uint8{148, 168, 196} // SFF-8636
		if identifier[0] >= firstCMIS {
			offsets = [...]uint8{129, 148, 166}
		}
		c := &Cable{Port: n.end(num).ref()}
		for i, field := range [...]*string{&c.Vendor, &c.Part, &c.Serial} {
			read(offsets[i], func(text []byte) { *field, found[num] = strings.TrimSpace(mad.Description(text[:plugFieldSize])), c })
		}
	})
}
