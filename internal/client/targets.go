package client

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// Targets is the SRP storage that the local port can reach, in order of GID.
type Targets struct {
	SMLID   mad.LID  `json:"sm_lid"`
	Scanned bool     `json:"scanned"` // the administrator cannot match capabilities, so every adapter was looked at
	Ports   []Target `json:"targets"`
}

// Target is a port that offers device management.
type Target struct {
	Port        events.Port  `json:"port"`
	LID         mad.LID      `json:"lid"`
	GID         mad.GID      `json:"gid"`
	PKey        string       `json:"p_key"`
	Controllers []Controller `json:"controllers"`
	Error       string       `json:"error,omitzero"` // why it could not all be read

	sl mad.SL
}

// Controller is an I/O controller.
type Controller struct {
	Slot     uint8     `json:"slot"`
	GUID     mad.GUID  `json:"guid"`
	Name     string    `json:"name"`
	VendorID uint32    `json:"vendor_id"`
	DeviceID uint32    `json:"device_id"`
	IOClass  uint16    `json:"io_class"`
	Services []Service `json:"services"`
}

// Service is one of a controller's service entries.
type Service struct {
	Name string   `json:"name"`
	ID   mad.GUID `json:"id"`

	// Connect is what Linux's add_target takes to log in. It is empty if the service is not SRP.
	Connect string `json:"connect,omitzero"`
}

// Faulty reports whether some target could not be read.
func (t *Targets) Faulty() bool {
	return slices.ContainsFunc(t.Ports, func(t Target) bool { return t.Error != "" })
}

func (t *Targets) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Storage targets known to the subnet manager at LID %d: %d", t.SMLID, len(t.Ports))
	for _, target := range t.Ports {
		fmt.Fprintf(&b, "\n\n%v, LID %d, GID %v", target.Port, target.LID, target.GID)
		for _, c := range target.Controllers {
			fmt.Fprintf(&b, "\n  controller %d: %s (%v), vendor 0x%06x, device 0x%04x", c.Slot, c.Name, c.GUID, c.VendorID, c.DeviceID)
			for _, s := range c.Services {
				fmt.Fprintf(&b, "\n    %s", cmp.Or(s.Connect, fmt.Sprintf("%s (%v), which is not SRP", s.Name, s.ID)))
			}
		}
		if target.Error != "" {
			fmt.Fprintf(&b, "\n  could not be read: %s", target.Error)
		}
	}
	return b.String()
}

// Targets finds the storage targets, and reads their controllers and services.
func (c *Client) Targets(ctx context.Context) (*Targets, error) {
	if err := c.findManager(ctx); err != nil {
		return nil, err
	}
	class, err := get(ctx, c, &mad.ClassPortInfo{}, 0)
	if err != nil {
		return nil, err
	}
	all := &Targets{SMLID: c.home.SMLID, Scanned: class == nil || class.Capabilities&mad.SACapMaskMatch == 0}
	lids, err := c.deviceManagers(ctx, all.Scanned)
	if err == nil {
		all.Ports, err = c.locate(ctx, lids)
	}
	if err == nil {
		err = c.readUnits(ctx, all.Ports)
	}
	if err != nil {
		return nil, err
	}
	return all, nil
}

// deviceManagers lists the ports that have the capability.
func (c *Client) deviceManagers(ctx context.Context, scan bool) ([]mad.LID, error) {
	lids := map[mad.LID]bool{} // some switches repeat port 0's capabilities on every port
	keep := func(r *mad.PortInfoRecord) {
		if r.Info.Capabilities.Has(mad.CapDeviceManagement) {
			lids[r.LID] = true
		}
	}
	if !scan {
		template := &mad.PortInfoRecord{Info: mad.PortInfo{Capabilities: mad.CapDeviceManagement}}
		err := table(ctx, c, query{Template: template, Mask: mad.PortInfoRecordCapabilities, Modifier: mad.MatchCapabilityBits}, keep)
		return slices.Sorted(maps.Keys(lids)), err
	}
	var ends []portKey
	err := table(ctx, c, query{Template: &mad.NodeRecord{}}, func(r *mad.NodeRecord) { ends = append(ends, portKey{r.LID, endPort(r).Num}) })
	if err == nil {
		err = getAll(ctx, c, ends, mad.RecordLID|mad.PortInfoRecordPort, portTemplate, keep)
	}
	return slices.Sorted(maps.Keys(lids)), err
}

// locate names the ports, and keeps those to which there is a path.
func (c *Client) locate(ctx context.Context, lids []mad.LID) ([]Target, error) {
	targets := []Target{}
	err := getEach(ctx, c, len(lids), mad.PathSLID|mad.PathDLID|mad.PathNumbPath,
		func(i int) *mad.PathRecord {
			return &mad.PathRecord{SLID: c.home.LID, DLID: lids[i], PathTraits: mad.PathTraits{NumbPath: 1}}
		},
		func(i int, r *mad.PathRecord) {
			targets = append(targets, Target{LID: lids[i], GID: r.DGID, PKey: r.PKey.String(), Controllers: []Controller{}, sl: r.SL})
		})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(targets, func(a, b Target) int { return slices.Compare(a.GID[:], b.GID[:]) })
	return targets, getEach(ctx, c, len(targets), mad.RecordLID,
		func(i int) *mad.NodeRecord { return &mad.NodeRecord{LID: targets[i].LID} },
		func(i int, r *mad.NodeRecord) { targets[i].Port = endPort(r) })
}

// readUnits reads all targets side by side, in three rounds, so that silent ones cost one wait between them.
func (c *Client) readUnits(ctx context.Context, targets []Target) error {
	var units, profiles, entries []request
	for i := range targets {
		t := &targets[i]
		units = append(units, c.deviceRequest(t, mad.AttrIOUnitInfo, 0, "IOUnitInfo", func(data []byte) {
			t.addControllers(data)
			for i := range t.Controllers {
				ioc := &t.Controllers[i]
				profiles = append(profiles, c.deviceRequest(t, mad.AttrIOControllerProfile, uint32(ioc.Slot), "IOControllerProfile", func(data []byte) {
					ioc.setProfile(data)
					entries = append(entries, c.serviceRequests(t, ioc)...)
				}))
			}
		}))
	}
	for _, round := range []*[]request{&units, &profiles, &entries} {
		if err := c.ask(ctx, *round...); err != nil {
			return err
		}
	}
	for i := range targets {
		if targets[i].Error != "" {
			targets[i].Controllers = []Controller{} // rather than one with holes
		}
	}
	return nil
}

// deviceRequest asks a target's device manager. A failure is the target's own, and stops no other.
func (c *Client) deviceRequest(t *Target, attribute mad.Attribute, modifier uint32, name string, use func(data []byte)) request {
	wire, header := make([]byte, mad.Size), mad.NewHeader(mad.ClassDevMgt, mad.Get, attribute, modifier)
	header.Encode(wire)
	return request{gsi(t.LID, t.sl), wire, func(answer []byte, err error) error {
		if err == nil {
			use(answer[mad.DevMgtDataOffset:])
		} else if t.Error == "" {
			t.Error = fmt.Sprintf("%s: %v", name, err)
		}
		return nil
	}}
}

func (t *Target) addControllers(data []byte) {
	var unit mad.IOUnitInfo
	unit.Decode(data)
	for i := range unit.MaxControllers {
		if unit.Slots[i] == mad.SlotInstalled {
			t.Controllers = append(t.Controllers, Controller{Slot: i + 1})
		}
	}
}

func (ioc *Controller) setProfile(data []byte) {
	var p mad.IOControllerProfile
	p.Decode(data)
	*ioc = Controller{ioc.Slot, p.GUID, mad.Description(p.ID[:]), p.VendorID, p.DeviceID, p.IOClass, make([]Service, p.ServiceEntries)}
}

func (c *Client) serviceRequests(t *Target, ioc *Controller) (requests []request) {
	var entries mad.ServiceEntries
	for first := 0; first < len(ioc.Services); first += len(entries) {
		some := ioc.Services[first:min(first+len(entries), len(ioc.Services))]
		modifier := mad.ServiceEntriesModifier(ioc.Slot, uint8(first), uint8(first+len(some)-1))
		requests = append(requests, c.deviceRequest(t, mad.AttrServiceEntries, modifier, "ServiceEntries", func(data []byte) {
			entries.Decode(data)
			for i := range some {
				some[i] = Service{Name: mad.Description(entries[i].Name[:]), ID: mad.GUID(entries[i].ID)}
				some[i].Connect = connect(t, ioc, some[i])
			}
		}))
	}
	return requests
}

// connect builds its text from numbers alone, so that no target can add options of its own.
func connect(t *Target, ioc *Controller, s Service) string {
	digits, isSRP := strings.CutPrefix(s.Name, mad.SRPServicePrefix)
	extension, err := strconv.ParseUint(digits, 16, 64)
	if !isSRP || err != nil {
		return ""
	}
	text := fmt.Sprintf("id_ext=%016x,ioc_guid=%016x,dgid=%x,pkey=%s,service_id=%016x",
		extension, uint64(ioc.GUID), t.GID[:], strings.TrimPrefix(t.PKey, "0x"), uint64(s.ID))
	if ioc.IOClass != mad.SRPIOClass {
		text += fmt.Sprintf(",io_class=%04x", ioc.IOClass)
	}
	return text
}
