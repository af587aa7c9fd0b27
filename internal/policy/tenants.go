package policy

import (
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/transport/mad"
)

// maxTenants bounds the tenants, since each change records them all.
const maxTenants = 1 << 15

// Tenant is a member of a partition that a program added, and no file names.
type Tenant struct {
	PKey  PKey       `json:"pkey"`
	GUID  mad.GUID   `json:"guid"`
	As    Membership `json:"as"`
	First bool       `json:"first,omitzero"` // it holds the key at index 0
	IPoIB bool       `json:"ipoib,omitzero"` // a partition that only tenants are in has an IPoIB group
}

// Written is the Spec as it was given to New.
func (p *Policy) Written() Spec {
	spec := p.Spec
	spec.Partitions = p.written
	return spec
}

// admitTenants puts the tenants in their partitions, and makes those that the files do not have.
func (p *Policy) admitTenants() error {
	if len(p.Tenants) > maxTenants {
		return fmt.Errorf("that makes %d tenants, and the most is %d: remove some", len(p.Tenants), maxTenants)
	}
	if !p.Partitioned() {
		p.Tenants = nil // they went with the partitions
	}
	p.Partitions = slices.Clone(p.Partitions)
	index := map[PKey]int{}
	for i := range p.Partitions {
		part := &p.Partitions[i]
		index[part.PKey], part.Members, part.First = i, slices.Clip(part.Members), slices.Clip(part.First)
	}
	for _, t := range p.Tenants {
		if _, known := index[t.PKey]; !known {
			index[t.PKey] = len(p.Partitions)
			p.Partitions = append(p.Partitions, Partition{Name: "tenants-" + t.PKey.String(), PKey: t.PKey})
		}
		part, member := &p.Partitions[index[t.PKey]], Member{Ports: Only(uint64(t.GUID))}
		if part.Members = append(part.Members, Grant{member, t.As}); t.First {
			part.First = append(part.First, member)
		}
		if t.IPoIB && index[t.PKey] >= len(p.written) {
			part.IPoIB = &Multicast{}
		}
	}
	return nil
}

// Hypervisors is the group of the ports that get the keys of their alias GUIDs.
// Others do not, since any host can ask the administrator for any alias that is free.
const Hypervisors = "hypervisors"

// lend adds to what a port holds the keys of its aliases, if it is in the given sets and they make it a hypervisor.
func (v *View) lend(held []holding, port mad.GUID, in []set) []holding {
	aliases := v.Fabric.Aliases(port)
	if id, defined := v.sets.named[Hypervisors]; len(aliases) == 0 || !defined || !slices.Contains(in, id) {
		return held
	}
	for _, alias := range aliases {
		for _, id := range v.sets.closure(slices.Clone(v.sets.ports[alias.GUID])) {
			g := v.sets.grants[id]
			if g.Partition == nil || g.as == "" {
				continue // index 0 stays the hypervisor's own
			}
			if i := slices.IndexFunc(held, func(h holding) bool { return h.key == g.PKey }); i < 0 {
				held = append(held, holding{g.PKey, g.as})
			} else if held[i].as != g.as {
				held[i].as = Both
			}
		}
	}
	return held
}
