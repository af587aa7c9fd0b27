package events

import (
	"fmt"
	"time"

	"github.com/weft-fabric/weft/transport/mad"
)

var clientKinds = []Body{&ServiceRegistered{}, &ServiceRemoved{}, &Subscribed{}, &Unsubscribed{}, &AliasSet{}}

// ServiceID identifies a service among those of its port.
type ServiceID struct {
	ID   mad.GUID `json:"id"` // no GUID, but as wide, and written the same way
	GID  mad.GID  `json:"gid"`
	PKey mad.PKey `json:"p_key"`
}

// Service names a service that a port advertises.
type Service struct {
	Client
	ServiceID
	Name string `json:"name"`
}

// ServiceRegistered says that a port began to advertise a service, changed it or renewed its lease.
type ServiceRegistered struct {
	Service
	Record    []byte    `json:"record"`              // the ServiceRecord as on the wire, its key zeroed
	KeyDigest []byte    `json:"key_digest,omitzero"` // a salt, then the SHA-256 of that salt and the key
	Expires   time.Time `json:"expires,omitzero"`
}

func (*ServiceRegistered) Kind() Kind { return "service.registered" }
func (e *ServiceRegistered) String() string {
	return fmt.Sprintf("%v offers service %q (%v)", e.Port, e.Name, e.ID)
}

// ServiceRemoved says that a service is no longer advertised.
type ServiceRemoved struct {
	Service
	Reason string `json:"reason,omitzero"` // empty if its port asked
}

func (*ServiceRemoved) Kind() Kind { return "service.removed" }
func (e *ServiceRemoved) String() string {
	return fmt.Sprintf("%v no longer offers service %q (%v)%s", e.Port, e.Name, e.ID, because(e.Reason))
}

// Subscription is a port's wish for reports. Enum tells those of one port apart.
type Subscription struct {
	Client
	Enum    uint16         `json:"enum"`
	Info    mad.InformInfo `json:"info"`
	Trusted bool           `json:"trusted,omitzero"`

	// How the request came, and so how reports go.
	SL        mad.SL      `json:"sl"`
	PKeyIndex uint16      `json:"p_key_index"`
	GID       mad.GID     `json:"gid,omitzero"` // set if it had a global route header
	Format    mad.Dialect `json:"format,omitzero"`
}

func (s Subscription) traps() string {
	if s.Info.Number == mad.AnyTrap {
		return "all traps"
	}
	return fmt.Sprintf("trap %d", s.Info.Number)
}

// Subscribed says that a port asked for reports.
type Subscribed struct{ Subscription }

func (*Subscribed) Kind() Kind       { return "subscription.added" }
func (e *Subscribed) String() string { return fmt.Sprintf("%v subscribed to %s", e.Port, e.traps()) }

// Unsubscribed says that a subscription ended.
type Unsubscribed struct {
	Subscription
	Reason string `json:"reason,omitzero"` // empty if its port asked
}

func (*Unsubscribed) Kind() Kind { return "subscription.removed" }
func (e *Unsubscribed) String() string {
	return fmt.Sprintf("%v no longer subscribes to %s%s", e.Port, e.traps(), because(e.Reason))
}

// AliasSet puts a further GUID in a port's table or, if it is zero, takes one out.
type AliasSet struct {
	Client
	Index uint8    `json:"index"`
	GUID  mad.GUID `json:"guid"`
}

func (*AliasSet) Kind() Kind { return "alias.set" }
func (e *AliasSet) String() string {
	if e.GUID == 0 {
		return fmt.Sprintf("%v gave up alias %d", e.Port, e.Index)
	}
	return fmt.Sprintf("%v has GUID %v as alias %d", e.Port, e.GUID, e.Index)
}
