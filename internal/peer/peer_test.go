package peer

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/loop"
)

// echo is a manager that answers a greeting with the same.
type echo struct{}

func (echo) Hear(theirs actors.Greeting, answer func(actors.Greeting, error)) { answer(theirs, nil) }

// Only another manager of the same list is heard, and what it says, keys and all, arrives unchanged.
func FuzzGreeting(f *testing.F) {
	l := loop.New(1)
	f.Cleanup(l.Close)
	k := &Link{Options: Options{HA: config.HA{Managers: []string{"a:1", "b:1"}, Self: "a:1"}, State: f.TempDir()}, loop: l}
	f.Add(`{"Managers": ["a:1", "b:1"], "From": "b:1", "Greeting": {"Port": "0x7", "Master": true, "Head": {"epoch": 9, "seq": 4}},
		"Keys": {"generation": 2, "m_keys": ["0x5ec2e7", "0x9"], "sm_key": "0x3"}}`)
	f.Add(`{"Managers": ["b:1", "a:1"], "From": "b:1"}`)
	f.Add(`{"Managers": ["a:1", "b:1"], "From": "a:1"}`)
	f.Fuzz(func(t *testing.T, body string) {
		var sent message
		unreadable := json.NewDecoder(strings.NewReader(body)).Decode(&sent) != nil
		stranger := !slices.Equal(sent.Managers, k.Managers) || sent.From == k.Self
		sent.Greeting.Keys = sent.Keys.Ring()

		got, err := k.answer(httptest.NewRequest(http.MethodPost, greetPath, strings.NewReader(body)), echo{})
		switch {
		case len(body) > maxMessage:
		case (err != nil) != (unreadable || stranger):
			t.Errorf("%+v gives the error %v", sent, err)
		case err == nil && (!reflect.DeepEqual(got.Greeting, sent.Greeting) || !reflect.DeepEqual(got.Keys.Ring(), sent.Greeting.Keys)):
			t.Errorf("%+v was heard as %+v", sent, got)
		}
	})
}
