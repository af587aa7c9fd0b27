package fabric

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// registry is what hosts have told the subnet administrator.
type registry struct {
	groups        shared[map[mad.GID]*Group]
	mlids         shared[[]MLIDUse]
	memberships   perPort[events.Membership]
	services      perPort[events.ServiceRegistered]
	subscriptions perPort[events.Subscription]
	aliases       perPort[events.AliasSet]
	byAlias       shared[map[mad.GUID]mad.GUID]
}

// perPort files parts of events under port GUIDs. Quotas keep each list short, so a change replaces it.
type perPort[T any] struct{ shared[map[mad.GUID][]*T] }

func (p *perPort[T]) add(f *Fabric, port mad.GUID, item *T) {
	editMap(f, &p.shared)[port] = append(slices.Clip(p.value[port]), item)
}

func (p *perPort[T]) remove(f *Fabric, port mad.GUID, is func(*T) bool) {
	lists := editMap(f, &p.shared)
	if lists[port] = slices.DeleteFunc(slices.Clone(lists[port]), is); len(lists[port]) == 0 {
		delete(lists, port)
	}
}

// put replaces the item that compares equal, or only removes it, and keeps the list in order.
func (p *perPort[T]) put(f *Fabric, port mad.GUID, item *T, keep bool, compare func(a, b *T) int) {
	if p.remove(f, port, func(o *T) bool { return compare(o, item) == 0 }); keep {
		p.add(f, port, item)
		slices.SortFunc(p.value[port], compare)
	}
}

func (p *perPort[T]) all() []*T { return slices.Concat(byGUID(p.value)...) }

// Services lists the services of a port.
func (f *Fabric) Services(port mad.GUID) []*events.ServiceRegistered { return f.services.value[port] }

// AllServices lists every service, in order of port GUID.
func (f *Fabric) AllServices() []*events.ServiceRegistered { return f.services.all() }

// Subscriptions lists the subscriptions of a port, in order of Enum.
func (f *Fabric) Subscriptions(port mad.GUID) []*events.Subscription {
	return f.subscriptions.value[port]
}

// AllSubscriptions lists every subscription, in order of port GUID.
func (f *Fabric) AllSubscriptions() []*events.Subscription { return f.subscriptions.all() }

// Subscribers is the number of ports that have a subscription.
func (f *Fabric) Subscribers() int { return len(f.subscriptions.value) }

// Aliases lists the further GUIDs of a port, in order of index.
func (f *Fabric) Aliases(port mad.GUID) []*events.AliasSet { return f.aliases.value[port] }

// IsAlias reports whether a port, present or not, has guid as an alias.
func (f *Fabric) IsAlias(guid mad.GUID) bool { return f.byAlias.value[guid] != 0 }

// ByAnyGUID finds the end port that has guid as its own or as an alias.
func (f *Fabric) ByAnyGUID(guid mad.GUID) End {
	if end := f.ByPortGUID(guid); end.Valid() {
		return end
	}
	return f.ByPortGUID(f.byAlias.value[guid])
}

// Clients lists in order the ports that have a membership, a service, a subscription or an alias.
func (f *Fabric) Clients() []mad.GUID {
	ports := slices.Collect(maps.Keys(f.memberships.value))
	ports = slices.AppendSeq(ports, maps.Keys(f.services.value))
	ports = slices.AppendSeq(ports, maps.Keys(f.subscriptions.value))
	ports = slices.AppendSeq(ports, maps.Keys(f.aliases.value))
	slices.Sort(ports)
	return slices.Compact(ports)
}

// register folds the subnet administrator's events, and passes over all others.
func (f *Fabric) register(body events.Body) error {
	switch e := body.(type) {
	case *events.GroupCreated:
		return f.createGroup(&e.Group)
	case *events.GroupDeleted:
		return f.deleteGroup(e.MGID)
	case *events.GroupJoined:
		return f.setMember(&e.Membership)
	case *events.GroupLeft:
		return f.setMember(&e.Membership)
	case *events.MulticastWritten:
		return f.routeMulticast(e.MulticastRoutes)
	case *events.MulticastFound:
		return f.routeMulticast(e.MulticastRoutes)
	case *events.ServiceRegistered:
		f.services.put(f, e.PortGUID, e, true, compareServices)
	case *events.ServiceRemoved:
		f.services.put(f, e.PortGUID, &events.ServiceRegistered{Service: e.Service}, false, compareServices)
	case *events.Subscribed:
		f.subscriptions.put(f, e.PortGUID, &e.Subscription, true, compareSubscriptions)
	case *events.Unsubscribed:
		f.subscriptions.put(f, e.PortGUID, &e.Subscription, false, compareSubscriptions)
	case *events.AliasSet:
		return f.setAlias(e)
	}
	return nil
}

func compareServices(a, b *events.ServiceRegistered) int {
	return cmp.Or(cmp.Compare(a.ID, b.ID), bytes.Compare(a.GID[:], b.GID[:]), cmp.Compare(a.PKey, b.PKey))
}

func compareSubscriptions(a, b *events.Subscription) int { return cmp.Compare(a.Enum, b.Enum) }

func (f *Fabric) setAlias(e *events.AliasSet) error {
	if holder, taken := f.byAlias.value[e.GUID]; taken {
		return fmt.Errorf("%v cannot have alias %v, which port %v has", e.Port, e.GUID, holder)
	}
	byAlias := editMap(f, &f.byAlias)
	for _, old := range f.Aliases(e.PortGUID) {
		if old.Index == e.Index {
			delete(byAlias, old.GUID)
		}
	}
	if e.GUID != 0 {
		byAlias[e.GUID] = e.PortGUID
	}
	f.aliases.put(f, e.PortGUID, e, e.GUID != 0, func(a, b *events.AliasSet) int { return cmp.Compare(a.Index, b.Index) })
	return nil
}

func (f *Fabric) appendRegistry(all []events.Body) []events.Body {
	for _, alias := range f.aliases.all() {
		all = append(all, alias)
	}
	for _, g := range f.Groups() {
		all = append(all, &events.GroupCreated{Group: g.Group})
		for _, m := range g.Members() {
			all = append(all, &events.GroupJoined{Membership: *m})
		}
	}
	for _, service := range f.AllServices() {
		all = append(all, service)
	}
	for _, s := range f.AllSubscriptions() {
		all = append(all, &events.Subscribed{Subscription: *s})
	}
	return all
}
