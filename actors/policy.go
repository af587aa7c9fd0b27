package actors

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

const causePolicy = "policy"

// governor holds the policy in force. A new one takes over between two rounds
// of activation, and the next round has every device that it concerns.
type governor struct {
	*Manager
	policy  *policy.Policy
	opening *events.PolicyApplied // to record once the fabric is known to be ours
	change  *change
	lanes   map[laneClass]*policy.Lanes
	hadQoS  bool // the policy before this run's had

	lingering map[mad.GUID]loss // by port GUID
	frozen    map[mad.PKey]bool // their partitions
}

// change is a policy on its way into force.
type change struct {
	policy  *policy.Policy // nil once a round has taken it up
	ring    policy.Keyring
	ready   bool     // it is on disk
	renewed []string // the names of its new keys
	rekeyed bool     // it has another M_Key
	changes *policy.Changes
	err     error
	done    func(*policy.Changes, error)
}

// newGovernor starts from the configuration or, without a good one, from the log.
func newGovernor(m *Manager) (*governor, error) {
	last := m.model.Manager.Policy
	kept, err := policy.Recorded(last)
	if err != nil {
		return nil, err
	}
	g, given := &governor{Manager: m, lingering: map[mad.GUID]loss{}, policy: kept, hadQoS: kept.QoS != nil}, m.config.Policy
	if given != nil && !m.config.DiscardPartitions {
		m.config.PolicyError = cmp.Or(m.config.PolicyError, given.Discards(kept))
	}
	if given != nil && m.config.PolicyError == nil && len(kept.Tenants) > 0 {
		given, m.config.PolicyError = given.WithTenants(kept.Tenants)
	}
	var secrets policy.Secrets
	switch {
	case given != nil && m.config.PolicyError == nil:
		g.policy, g.opening, secrets = given.Policy, given.Record(), given.Secrets
	case last != nil && m.config.PolicyError == nil:
		g.opening = new(*last)
		g.opening.Reason = "it is kept from the log, as no configuration was given"
	}
	if m.config.Routing.Layered() {
		if err := g.policy.FitsLayers(); err != nil {
			return nil, err
		}
		m.config.Routing.TwoLevels = g.policy.QoS != nil
	}
	m.keys, err = newKeys(m, secrets)
	return g, err
}

// open records the policy that the manager started with.
func (g *governor) open() {
	if last := g.model.Manager.Policy; g.opening != nil && (last == nil || *last != *g.opening) {
		g.record(g.opening)
	}
	if g.opening = nil; g.config.PolicyError != nil {
		g.RefusePolicy(g.config.PolicyError)
		g.config.PolicyError = nil
	}
}

// RefusePolicy records that a configuration was bad, and changed nothing.
func (m *Manager) RefusePolicy(reason error) {
	e := &events.PolicyRefused{Error: reason.Error()}
	m.record(e)
	m.raise(events.Port{}, causePolicy, e.String())
}

// Tenants lists the members that were added to partitions through the API.
func (m *Manager) Tenants() []policy.Tenant {
	if c := m.governor.change; c != nil && c.policy != nil {
		return c.policy.Tenants
	}
	return m.governor.policy.Tenants
}

// Apply puts a configuration's policy and keys in force, whole or not at all. It calls done once the ports hold it.
func (m *Manager) Apply(c *config.Config, reason string, discard bool, done func(*policy.Changes, error)) {
	g := m.governor
	refuse := func(err error) {
		m.RefusePolicy(err)
		done(nil, err)
	}
	if err := m.admits(reason); err != nil && (!g.passive() || !errors.Is(err, errNotMaster)) {
		done(nil, err)
		return
	}
	if g.change != nil || m.keys.unsaved != nil && !g.passive() {
		done(nil, errors.New("another configuration is being applied: try again"))
		return
	}
	if err := c.Discards(g.policy); err != nil && !discard {
		refuse(err)
		return
	}
	if engine := m.config.Routing; engine.Layered() && engine.TwoLevels != (c.Policy.QoS != nil) {
		refuse(errors.New("with this routing engine only a restart turns qos on or off, so nothing was applied: put that back, or restart Weft"))
		return
	}
	ring, renewed := m.keys.With(c.Secrets)
	g.change = &change{policy: c.Policy, ring: ring, renewed: renewed, done: done}
	m.keys.save(ring, renewed, func(err error) {
		if err != nil {
			g.change = nil
			refuse(err)
			return
		}
		e := c.Record()
		e.Reason, g.opening, m.config.Policy, m.config.PolicyError = reason, nil, c, nil
		m.config.DiscardPartitions = m.config.DiscardPartitions || discard
		m.record(e)
		m.clear(events.Port{}, causePolicy)
		m.clear(events.Port{}, causeDiffers)
		m.durable(commandPatience, g.begin)
	})
}

func (g *governor) begin(err error) {
	if g.change.ready = true; err != nil {
		g.change.err = fmt.Errorf("the policy is in force, but that may not outlast a restart: %w", err)
	}
	if g.passive() {
		g.adoptPassively()
	} else if root := g.discovery.root; root.valid() && root.device.committed {
		g.activation.add(root.device)
	}
}

// passive reports whether the policy is for when this manager is master, which it is not.
func (g *governor) passive() bool { return g.config.Observe || g.standingBy() }

// resign answers for a change whose round ended with the mastership.
func (g *governor) resign() {
	if c := g.change; c != nil && c.ready && g.passive() {
		c.err = errors.New("this manager stood by before the ports had the policy: run `weft apply` on the master")
		g.adoptPassively()
	}
}

// postpone answers for a change that must wait for the manager's own link, which may never return.
func (g *governor) postpone() {
	if c := g.change; c != nil && c.ready {
		done := c.done
		c.done = func(*policy.Changes, error) {}
		done(c.changes, errors.New("this manager lost its link before the ports had the policy: see `weft status`"))
	}
}

func (g *governor) adoptPassively() {
	g.adopt()
	g.conclude(false)
	if g.keys.present(); g.config.Observe && g.discovery.halted {
		g.startOver()
	}
	g.observer.report()
}

// adopt puts a policy that waits in force, and returns the view for a round with the devices that must be in it.
func (g *governor) adopt() (view *policy.View, concerned []*device) {
	c := g.change
	if c == nil || !c.ready || c.policy == nil {
		return g.view(), nil
	}
	if c.ring.SAKey != g.keys.SAKey {
		g.admin.logic.Distrust(g.model) // the old key has worked until now
	}
	old := g.policy
	c.rekeyed = c.ring.MKey() != g.keys.MKey()
	g.policy, g.keys.Keyring, g.lanes, c.policy = c.policy, c.ring, nil, nil
	view = g.view()
	c.changes = view.Changes(old)
	c.changes.Sections = append(c.changes.Sections, c.renewed...)
	if c.rekeyed {
		for _, e := range sortedEnds(g.discovery.blocked) {
			g.discovery.probe(e) // it may have wanted this key
		}
	}
	if c.rekeyed || g.policy.RewritesPorts(old) {
		concerned = g.discovery.sorted()
	}
	for _, p := range c.changes.Ports {
		at := g.model.ByPortGUID(p.GUID)
		concerned = append(concerned, g.discovery.devices[p.Port.GUID])
		if on := g.model.Attachment(at); on.Valid() {
			concerned = append(concerned, g.discovery.devices[g.model.Node(on.Node).GUID])
		}
	}
	if !g.passive() {
		concerned = append(concerned, g.admin.govern()...)
	}
	return view, concerned
}

// view judges the fabric as it is now. What appears later waits for the next round.
func (g *governor) view() *policy.View {
	f := g.model
	if g.policy.For(f.Dialect).JudgesPorts() {
		f = f.Snapshot()
	}
	var self mad.GUID
	if root := g.discovery.root; root.valid() { // an observer takes a policy even if its own port is silent
		self = root.socket().guid
	}
	return g.policy.On(f, self)
}

// conclude answers for a change, after the round that carried it out.
func (g *governor) conclude(failed bool) {
	c := g.change
	if c == nil || c.policy != nil {
		return
	}
	g.change = nil
	if late := g.straggler(c); late != "" {
		c.err = fmt.Errorf("the policy is in force, but %s cannot be given it now, and gets it when it can: see `weft status`", late)
	} else if failed {
		c.err = errors.New("the policy is in force, but some ports have not taken it yet: see `weft status`")
	}
	c.done(c.changes, c.err)
}

// straggler names a port that a change did not reach, if there is one.
func (g *governor) straggler(c *change) string {
	if g.passive() {
		return ""
	}
	for _, p := range c.changes.Ports {
		if e := g.discovery.find(p.Port); !e.valid() || e.socket().agent == nil {
			return p.Port.String()
		}
	}
	if c.rekeyed {
		return g.keys.straggler()
	}
	return ""
}

// review is a round's first step once it may write: it settles what the policy asks, and of which devices.
func (r *round) review(next func()) {
	r.keys.secure(func() {
		if r.Manager.activation != r.activation {
			return
		}
		var concerned []*device
		r.view, concerned = r.governor.adopt()
		r.include(slices.Concat(concerned, r.judgeLinks(r.view), r.withhold())...)
		r.include(r.partners()...)
		next()
	})
}

// include adds devices to the round, if they are there.
func (r *round) include(devices ...*device) {
	if len(devices) == 0 {
		return
	}
	all := deviceSet{}
	for _, dev := range slices.Concat(r.devices, devices) {
		if dev != nil && dev.committed {
			all.add(dev)
		}
	}
	r.devices = all.take()
}
