package actors_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	secret mad.Key = 0x5ec2e7a1b2c3d400 // every key of a soak differs from it only in the last byte

	maxEvents = 50_000 // ten times what a long run has

	firstTenantKey, tenantKeys = 0x10, 3
)

// invariants is what the soak's checks remember.
type invariants struct {
	deceived bool // a device has hidden the truth, so no write is sure to be safe until the fabric has converged

	silenced bool // a node has been silent, and may have kept P_Keys that it was to lose

	split    time.Time         // when the managers were last apart
	tripped  map[mad.GUID]bool // nodes whose actors were made to panic
	meanings map[events.Position]events.Body
	writers  map[mad.GUID][]term // by node, the latest last
	lids     map[mad.GUID]mad.LID
	owners   map[mad.LID]mad.GUID // zero for a LID that two ports have had
	ports    []sim.EndPort
}

// term is a manager from one claim to the subnet until its next.
type term struct {
	*member
	claim int
}

func (m *member) inOffice() bool {
	return !m.killed && !m.Paused() && slices.Contains([]string{"idle", "routing", "activating ports"}, m.Status().Phase)
}

func (m *member) sees(other *member) bool {
	return m.Log.Fabric().ByPortGUID(other.Port.NodeInfo().PortGUID).Valid()
}

func (s *soak) watch() {
	s.invariants = invariants{
		tripped: map[mad.GUID]bool{}, meanings: map[events.Position]events.Body{}, writers: map[mad.GUID][]term{},
		lids: map[mad.GUID]mad.LID{}, owners: map[mad.LID]mad.GUID{},
	}
	s.OnSet(func(write sim.Write) {
		m := s.members[slices.IndexFunc(s.members, func(m *member) bool { return m.Port.Node() == write.From })]
		if *verbose {
			s.note("        %s sets %v %#x of %s", m.node, write.Attribute, write.Modifier, s.Model.ByGUID(write.Node).Name)
		}
		if err := s.checkWrite(m, write); err != nil && !s.deceived {
			s.T.Fatalf("%v, once %s has set %v (modifier %#x) of %s", err, m.node, write.Attribute, write.Modifier, s.Model.ByGUID(write.Node).Name)
		}
	})
}

func (s *soak) checkWrite(m *member, write sim.Write) error {
	if err := s.checkWriter(m, write.Node); err != nil || s.deceived {
		return err
	}
	switch write.Attribute {
	case mad.AttrLFT, mad.AttrMFT, mad.AttrSwitchInfo, mad.AttrPortGroupFT, mad.AttrPortGroupTable:
		return cmp.Or(s.checkLoops(m), s.checkTenants())
	case mad.AttrPortInfo, mad.AttrPortStateInfo, mad.AttrAggregate:
		return cmp.Or(s.checkLoops(m), s.checkLIDs(), s.checkTenants())
	case mad.AttrPKeyTable:
		return s.checkTenants()
	}
	return nil
}

func (s *soak) checkLoops(m *member) error {
	err, run := m.Loops(), m.Log.Fabric().Manager
	if errors.Is(err, sim.ErrCreditLoop) && s.team != nil && s.config.Routing.Layered() && run.Up == nil {
		return nil // the tables may go with layers that only the last master knew
	}
	return err
}

// checkWriter lets a manager take a device from another, but not take it back without a new election.
func (s *soak) checkWriter(m *member, node mad.GUID) error {
	now, earlier := term{m, m.claims}, s.writers[node]
	if len(earlier) > 0 && earlier[len(earlier)-1] == now {
		return nil
	}
	if s.writers[node] = append(earlier, now); slices.Contains(earlier, now) {
		if rival := earlier[len(earlier)-1]; rival.inOffice() && m.Port.Reaches(rival.Port) {
			// A master learns only in a second or so that its link was down, and that another has taken over meanwhile.
			// Nor can it see a manager whose link came up, with no trap, while both were discovering.
			unseen := !m.sees(rival.member) || !rival.sees(m)
			s.deceived = s.deceived || unseen || s.Loop.Now().Sub(s.split) < 2*time.Second
			return fmt.Errorf("two managers write: the other is on %s", rival.node)
		}
	}
	return nil
}

func (s *soak) noteSplit() {
	for _, m := range s.members {
		if m.Port.PortInfo().State != mad.PortActive && m.inOffice() || !m.Port.Reaches(s.members[0].Port) {
			s.split = s.Loop.Now()
		}
	}
}

// checkLIDs lets a LID change only if managers that could not see each other gave it to two ports, or the port has lost it.
func (s *soak) checkLIDs() (err error) {
	s.ports = slices.AppendSeq(s.ports[:0], s.EndPorts())
	for _, p := range s.ports {
		old := s.lids[p.GUID]
		if p.LID == old || p.LID == 0 && s.team == nil {
			continue
		}
		if old != 0 && p.LID != 0 && s.owners[old] == p.GUID && s.team == nil {
			err = fmt.Errorf("a LID moves: port %v had %d, and has %d", p.GUID, old, p.LID)
		}
		if owner, had := s.owners[p.LID]; had && owner != p.GUID {
			s.owners[p.LID] = 0
		} else {
			s.owners[p.LID] = p.GUID
		}
		s.lids[p.GUID] = p.LID
	}
	for i, a := range s.ports {
		for _, b := range s.ports[:i] {
			if a.LID == b.LID && a.Active && b.Active && (a.Sends(b, mad.DefaultPKey) || b.Sends(a, mad.DefaultPKey) || s.team == nil) {
				return fmt.Errorf("two ports share LID %d: %v and %v", a.LID, a.GUID, b.GUID)
			}
		}
	}
	return err
}

func (s *soak) side(p sim.EndPort) int { return int(s.Model.ByGUID(p.Node).ID) % 2 }

func (s *soak) checkTenants() error {
	if !s.tenanted || s.silenced {
		return nil
	}
	s.ports = slices.AppendSeq(s.ports[:0], s.EndPorts())
	var holders [tenantKeys][2]int // by key and side
	for _, p := range s.ports {
		for _, key := range p.PKeys {
			if i := int(key.Partition()) - firstTenantKey; p.Active && i >= 0 && i < tenantKeys {
				holders[i][s.side(p)]++
			}
		}
	}
	for i, sides := range holders {
		if key := mad.PKey(firstTenantKey+i) | mad.FullMember; sides[0] > 0 && sides[1] > 0 {
			for _, a := range s.ports {
				for _, b := range s.ports {
					if s.side(a) != s.side(b) && slices.Contains(a.PKeys, key) && a.Sends(b, key) {
						return fmt.Errorf("tenants meet: %s reaches %s with P_Key %v", s.Model.ByGUID(a.Node).Name, s.Model.ByGUID(b.Node).Name, key)
					}
				}
			}
		}
	}
	return nil
}

func (s *soak) checkEvent(m *member, e events.Event) {
	if old, given := s.meanings[e.Position]; given && e.Seq > 0 {
		s.T.Errorf("%v is both %v and %v", e.Position, old, e.Body)
	}
	if s.meanings[e.Position] = e.Body; len(s.meanings) > maxEvents {
		s.T.Fatalf("there is no end to events such as: %v", e.Body)
	}
	switch body := e.Body.(type) {
	case *events.ActorRestarted:
		if !s.tripped[body.Node.GUID] {
			s.T.Errorf("an actor on %s panics: %s", m.node, body.Error)
		}
	case *events.ManagerStopped:
		if body.Error != "" {
			s.T.Errorf("the manager on %s stops: %s", m.node, body.Error)
		}
	}
}

func (s *soak) checkLogs() {
	hex, decimal := []byte(strconv.FormatUint(uint64(secret)>>8, 16)), []byte(strconv.FormatUint(uint64(secret)/1e4, 10))
	for _, m := range s.members {
		if !m.killed {
			s.Must(m.Log.Replay(func(text []byte) {
				if bytes.Contains(text, hex) || bytes.Contains(text, decimal) {
					s.T.Errorf("an event shows a key: %s", text)
				}
			}))
		}
	}
	if s.T.Failed() {
		s.T.FailNow()
	}
}

// converge gives the fabric time to come right, and then requires it to stay so, and to serve its hosts.
func (s *soak) converge() {
	const patience, stay = 10 * time.Minute, 15 * time.Second
	s.SetOptions(slow)
	s.Loop.RunFor(time.Second)
	await := func() {
		var err error
		for began, right := s.Loop.Now(), s.Loop.Now(); s.Loop.Now().Sub(right) < stay; s.Loop.RunFor(stay / 3) {
			if err = s.converged(); err != nil {
				right = s.Loop.Now()
			}
			if err != nil && right.Sub(began) > patience {
				s.T.Fatalf("it does not converge: %v", err)
			}
		}
	}
	await()
	s.silenced = false
	s.Must(s.checkTenants())
	if violations := s.Violations(); violations != nil && !s.deceived {
		s.T.Errorf("hardware would punish this: %v", violations)
	}
	s.checkLogs()
}

// converged requires one master of each part that operators have not cut off, and one history there.
func (s *soak) converged() error {
	for _, m := range s.members {
		for _, what := range m.unanswered {
			return fmt.Errorf("%s has not answered %s", m.node, what)
		}
		masters := slices.DeleteFunc(slices.Clone(s.members), func(other *member) bool {
			return !other.inOffice() || !m.Port.Reaches(other.Port)
		})
		switch {
		case m.Port.PortInfo().State == mad.PortDown:
		case len(masters) != 1:
			return fmt.Errorf("%s is %s, and reaches %d masters; problems: %v", m.node, m.Status().Phase, len(masters), m.Own().Problems())
		case masters[0] == m:
			if err := s.sound(m); err != nil {
				return fmt.Errorf("%w, under %s", err, m.node)
			}
		case m.Status().Phase != "standing by" || !logtest.Same(m.Snapshot(), masters[0].Snapshot()):
			return fmt.Errorf("%s is %s, and lacks the history of %s: %v", m.node, m.Status().Phase, masters[0].node, m.Peers())
		}
	}
	return nil
}

func (s *soak) sound(m *member) error {
	if err := cmp.Or(m.Converged(), m.Loops(), s.checkTenants()); err != nil {
		return err
	}
	model := m.Log.Fabric()
	if _, warned := model.Problem(events.Port{}, "multicast"); !warned && !s.config.Routing.Layered() {
		if err := m.Port.CheckLoops(); err != nil {
			return err
		}
	}
	for _, p := range model.Problems() {
		// These may well be true, or wait for an operator.
		if !slices.Contains([]string{"unstable", "multicast", "policy", "differs", "withheld"}, p.Cause) {
			return fmt.Errorf("a problem is left: %v", p)
		}
	}
	whole := true
	for p := range s.EndPorts() {
		whole = whole && (!p.Active || model.ByPortGUID(p.GUID).Valid())
	}
	if layers, layered := model.Layers(); s.Dialect() == mad.OmniPath && whole {
		if err := s.CheckData(func(from, to mad.LID) mad.SL {
			if !layered {
				return 0
			}
			return mad.SL(layers.SL(model.ByLID(from), to))
		}); err != nil {
			return err
		}
	}
	return s.checkGroups(m)
}

// checkGroups has the first member of each group send to the others.
func (s *soak) checkGroups(m *member) error {
	model := m.Log.Fabric()
	for _, group := range model.Groups() {
		members := slices.DeleteFunc(group.Members(), func(m *events.Membership) bool { return !model.ByPortGUID(m.PortGUID).Valid() })
		if len(members) < 2 {
			continue
		}
		from := model.Ref(model.ByPortGUID(members[0].PortGUID))
		copies, err := s.Multicast(from.GUID, from.Num, group.MLID)
		for _, to := range members[1:] {
			if copies[to.PortGUID] != 1 && !s.tenanted {
				err = errors.Join(err, fmt.Errorf("multicast from %v brings %d copies to %v", from, copies[to.PortGUID], to.Port))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
