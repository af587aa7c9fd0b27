// Package events is the schema of Weft's history: what the log stores, what
// NATS carries, and what `weft events --json` prints.
//
// The fabric model is the fold of these events, and none holds a secret.
package events

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/weft-fabric/weft/transport/mad"
)

// Version is the schema's version. New kinds and new fields do not change it.
const Version = 1

// Kind names a sort of event, such as link.down.
type Kind string

// Body is what happened. Bodies are pointers to this package's structs, and never change once recorded.
type Body interface {
	Kind() Kind

	// String tells the event as one plain sentence.
	String() string
}

// Position identifies an event for good. Each mastership opens an epoch, and
// Seq counts on from the position that the epoch names as its parent.
type Position struct {
	Log   string `json:"log"`
	Epoch uint32 `json:"epoch"`
	Seq   uint64 `json:"seq"`
}

// Event is one entry in the history of a fabric.
type Event struct {
	Position
	Time time.Time
	Body Body
}

// Nodes lists the nodes that the event concerns, its subject first.
func (e Event) Nodes() []Node {
	if b, ok := e.Body.(interface{ nodes() []Node }); ok {
		return b.nodes()
	}
	return nil
}

// Ports lists the ports that the event concerns. It is nil for an event about whole nodes, or none.
func (e Event) Ports() []Port {
	if b, ok := e.Body.(interface{ ports() []Port }); ok {
		return b.ports()
	}
	return nil
}

type envelope[Data any] struct {
	Position
	Time    time.Time `json:"time"`
	Kind    Kind      `json:"kind"`
	Version int       `json:"version"`
	Data    Data      `json:"data"`
}

// MarshalJSON writes the envelope, with the body under "data".
func (e Event) MarshalJSON() ([]byte, error) {
	return json.Marshal(envelope[Body]{e.Position, e.Time, e.Body.Kind(), Version, e.Body})
}

// UnmarshalJSON reads an event. A kind that this release does not know gives an *Unknown body.
func (e *Event) UnmarshalJSON(text []byte) error {
	var raw envelope[json.RawMessage]
	if err := json.Unmarshal(text, &raw); err != nil {
		return err
	}
	if raw.Version != Version {
		return fmt.Errorf("event %d has schema version %d, and this program reads version %d: upgrade it", raw.Seq, raw.Version, Version)
	}
	*e = Event{Position: raw.Position, Time: raw.Time, Body: New(raw.Kind)}
	if e.Body == nil {
		e.Body = &Unknown{Name: raw.Kind}
	}
	return json.Unmarshal(raw.Data, e.Body)
}

// Unknown is an event of a kind that a later release added.
type Unknown struct {
	Name Kind
	json.RawMessage
}

func (e *Unknown) Kind() Kind     { return e.Name }
func (e *Unknown) String() string { return "an event that this release does not know" }

// Node names a node, as it described itself at the time.
type Node struct {
	GUID mad.GUID `json:"guid"`
	Name string   `json:"name"`
}

func (n Node) String() string {
	if name := strings.TrimSpace(n.Name); name != "" {
		return name
	}
	return n.GUID.String()
}

// Port names one port of a node. A switch's own port is number 0.
type Port struct {
	Node
	Num uint8 `json:"port"`
}

func (p Port) String() string { return fmt.Sprintf("%v port %d", p.Node, p.Num) }

// OnNode is the part that events about one node share.
type OnNode struct {
	Node Node `json:"node"`
}

func (o OnNode) nodes() []Node { return []Node{o.Node} }

// OnPort is the part that events about one port share.
type OnPort struct {
	Port Port `json:"port"`
}

func (o OnPort) nodes() []Node { return []Node{o.Port.Node} }
func (o OnPort) ports() []Port { return []Port{o.Port} }

// OnLink is the part that events about a cable share.
type OnLink struct {
	A Port `json:"a"`
	B Port `json:"b"`
}

func (o OnLink) nodes() []Node { return []Node{o.A.Node, o.B.Node} }
func (o OnLink) ports() []Port { return []Port{o.A, o.B} }
