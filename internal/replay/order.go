// Package replay records a manager, and runs it again from the recording.
//
// A manager is a function of its checkpoint, its configuration, its seed and its
// inputs in their order: packets, timers, the ends of work off the loop and of
// waits for the disk, orders, and news from peers. While it is recorded it has a loop to itself,
// on which nothing else can happen, so a replay repeats it exactly.
package replay

import (
	"errors"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// order is a call of one of the manager's methods, as it is recorded. Exactly one field is set.
type order struct {
	Start        bool                 `json:"start,omitzero"`
	Stop         *failure             `json:"stop,omitzero"`
	LogAlarm     *failure             `json:"log_alarm,omitzero"`
	Execute      *actors.Command      `json:"execute,omitzero"`
	Apply        *application         `json:"apply,omitzero"`
	RefusePolicy *failure             `json:"refuse_policy,omitzero"`
	Automate     *actors.RuleStep     `json:"automate,omitzero"`
	Level        *actors.LevelRequest `json:"level,omitzero"`
	Rename       *map[mad.GUID]string `json:"rename,omitzero"`
	Cables       *string              `json:"cables,omitzero"`
	Hear         *greeting            `json:"hear,omitzero"`
	News         *news                `json:"news,omitzero"` // stands for no method, but for a call from the link to the peers
}

type application struct {
	Config  *configuration `json:"config"`
	Reason  string         `json:"reason"`
	Discard bool           `json:"discard"`
}

// repeat returns what gives the order again, or nil if it makes no sense.
func (o order) repeat(m *actors.Manager, started bool) func() {
	switch {
	case o.Start && !started:
		return m.Start
	case o.LogAlarm != nil:
		return func() { m.LogAlarm(o.LogAlarm.err) }
	case !started:
	case o.Stop != nil:
		return func() { m.Stop(o.Stop.err) }
	case o.Execute != nil:
		return func() { m.Execute(*o.Execute, func(actors.Outcome, error) {}) }
	case o.RefusePolicy != nil && o.RefusePolicy.err != nil:
		return func() { m.RefusePolicy(o.RefusePolicy.err) }
	case o.Automate != nil:
		return func() { m.Automate(*o.Automate, func(error) {}) }
	case o.Level != nil:
		return func() { m.Level(*o.Level, func(*actors.Level, error) {}) }
	case o.Rename != nil:
		return func() { m.Rename(*o.Rename) }
	case o.Cables != nil:
		return func() { m.Cables(*o.Cables, func([]actors.Cable, error) {}) }
	case o.Hear != nil:
		return func() { m.Hear(o.Hear.restore(), func(actors.Greeting, error) {}) }
	case o.Apply != nil:
		if c, err := o.Apply.Config.restore(); err == nil && c != nil {
			return func() { m.Apply(c, o.Apply.Reason, o.Apply.Discard, func(*policy.Changes, error) {}) }
		}
	}
	return nil
}

// failure is an error, or nil, that is recorded as its text.
type failure struct{ err error }

func (f *failure) MarshalText() ([]byte, error) { return errorText(f.err), nil }

func (f *failure) UnmarshalText(text []byte) error {
	f.err = textError(text)
	return nil
}

func errorText(err error) []byte {
	if err == nil {
		return nil
	}
	return []byte(err.Error())
}

func textError(text []byte) error {
	if len(text) == 0 {
		return nil
	}
	return errors.New(string(text))
}
