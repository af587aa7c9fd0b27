package policy

import (
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/transport/mad"
)

// MaxTenants bounds the tenants, since each change records them all.
const MaxTenants = 1 << 15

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
	if len(p.Tenants) > MaxTenants {
		return fmt.Errorf("that makes %d tenants, and the most is %d: remove some", len(p.Tenants), MaxTenants)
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
