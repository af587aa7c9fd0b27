// Package policy says what each port and link of a fabric should be: its
// partitions, its lanes, its place in the cabling. It does no I/O.
package policy

import (
	"encoding/json"
	"fmt"
	"sync"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// Spec is a policy as it is written. Its JSON names are the configuration file's.
type Spec struct {
	Groups     map[string]Group `json:"groups,omitzero"`
	Partitions []Partition      `json:"partitions,omitzero"`
	Enforce    Enforcement      `json:"enforce,omitzero"`
	QoS        *QoS             `json:"qos,omitzero"`
	MaxVLs     VLs              `json:"max-vls,omitzero"`
	Keys       Keys             `json:"keys,omitzero"`
	Links      Links            `json:"links,omitzero"`
	Cabling    Cabling          `json:"cabling,omitzero"`
	LIDs       Pins             `json:"lids,omitzero"`
	Tenants    []Tenant         `json:"tenants,omitzero" config:"-"` // added through the API
}

// Policy is a Spec that has been checked and indexed. It never changes, so any goroutine may use it.
type Policy struct {
	Spec
	written    []Partition // before the tenants joined
	sets       sets
	partitions map[PKey]*Partition
	rules      []rule
	levels     map[PKey]*Rule // of the partitions that have an SL
	dialect    mad.Dialect
	omniPath   func() *Policy
}

// Error is a fault in a Spec. Value is a word of it that shows where.
type Error struct {
	Value string
	Text  string
}

func (e *Error) Error() string { return e.Text }

func errorAt(value, format string, args ...any) error {
	return &Error{value, fmt.Sprintf(format, args...)}
}

// New checks a Spec, which must not change afterwards.
func New(spec Spec) (*Policy, error) {
	p, err := index(spec, mad.InfiniBand)
	if err == nil {
		p.omniPath = sync.OnceValue(p.forOmniPath)
	}
	return p, err
}

func index(spec Spec, dialect mad.Dialect) (*Policy, error) {
	p := &Policy{Spec: spec, written: spec.Partitions, dialect: dialect}
	for _, step := range []func() error{p.admitTenants, p.indexGroups, p.indexPartitions, p.indexRules, p.checkPins} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// JudgesPorts reports whether what a port gets depends on who it is, or on its cable.
func (s *Spec) JudgesPorts() bool {
	return s.Partitioned() || len(s.Cabling.Cables) > 0 || s.Links.Hosts != Floor{} || s.Links.Switches != Floor{}
}

// Recorded is the policy of an event. Without one it is the policy that asks for nothing.
func Recorded(e *events.PolicyApplied) (*Policy, error) {
	var spec Spec
	if e != nil {
		if err := json.Unmarshal([]byte(e.Policy), &spec); err != nil {
			return nil, fmt.Errorf("the policy in the log cannot be read: %w", err)
		}
	}
	return New(spec)
}
