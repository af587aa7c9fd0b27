package events

import (
	"fmt"
	"regexp"
)

// Fabric is the name under which a manager publishes, so that several can share one NATS cluster.
type Fabric string

// DefaultFabric is the name of a fabric that was given none.
const DefaultFabric Fabric = "default"

var fabricName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Validate checks that the name is fit for a subject.
func (f Fabric) Validate() error {
	if !fabricName.MatchString(string(f)) {
		return fmt.Errorf("%q cannot name a fabric: use up to 64 letters, digits, hyphens and underscores", string(f))
	}
	return nil
}

// Stream is the name of the JetStream stream that holds the fabric's events.
func (f Fabric) Stream() string { return "WEFT_" + string(f) }

// Subject is weft.FABRIC.events.NODE.PEER.KIND. NODE and PEER are the GUIDs of
// the first two nodes that the event concerns, or _ for none.
func (f Fabric) Subject(e Event) string {
	guids := [2]string{"_", "_"}
	for i, n := range e.Nodes() {
		if i < len(guids) && n.GUID != 0 {
			guids[i] = n.GUID.String()
		}
	}
	return "weft." + string(f) + ".events." + guids[0] + "." + guids[1] + "." + string(e.Body.Kind())
}

// Subjects matches the subject of every event.
func (f Fabric) Subjects() string { return "weft." + string(f) + ".events.>" }

// RuleSubject is where a rule publishes its message.
func (f Fabric) RuleSubject(topic string) string { return "weft." + string(f) + ".rules." + topic }

// SnapshotSubject is where the manager answers requests for snapshots.
func (f Fabric) SnapshotSubject() string { return "weft." + string(f) + ".snapshot" }

// ControlSubject is where the manager takes a command, in an account apart from the stream's.
func (f Fabric) ControlSubject(command string) string {
	return "weft." + string(f) + ".control." + command
}
