package rules_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/rules"
	"github.com/weft-fabric/weft/internal/sample"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/transport/mad"
)

func load(t testing.TB, rule string) (*config.Config, error) {
	text := "groups: {some: {names: 'node0000[1-2]'}}\nrules:\n- {name: r, dry-run: true, " + rule + "}\n"
	return config.Load(config.Files{Config: testenv.File(t, "weft.yaml", text)})
}

// story is a history of a small fabric.
type story struct {
	*fabric.Fabric
	events []events.Event
}

func (s *story) at(second int, bodies ...events.Body) {
	for _, body := range bodies {
		s.events = append(s.events, events.Event{Position: events.Position{Seq: uint64(len(s.events) + 1)}, Time: time.Unix(int64(second), 0), Body: body})
	}
}

func (s *story) link(name string) events.OnLink {
	end, _ := s.Lookup(name)
	return events.OnLink{A: s.Ref(s.Port(end).Peer), B: s.Ref(end)}
}

func (s *story) flap(name string, seconds ...int) {
	for _, second := range seconds {
		link := s.link(name)
		if second%2 == 1 { // either end may notice first
			link.A, link.B = link.B, link.A
		}
		s.at(second, &events.LinkDown{OnLink: link}, &events.LinkUp{OnLink: link})
	}
}

func TestWhenRulesFire(t *testing.T) {
	trap := func(s *story) {
		for i, number := range []mad.TrapNumber{128, 129, 131} {
			s.at(i, &events.Trap{OnPort: events.OnPort{Port: events.Port{Node: s.link("node00000:1").A.Node}}, Number: number, Details: mad.TrapDetails{Port: uint8(i)}})
		}
	}
	lose := func(s *story) {
		link := s.link("node00001:1")
		s.at(1, &events.LinkDown{OnLink: link}, &events.NodeLost{OnNode: events.OnNode{Node: link.B.Node}, Type: mad.Adapter})
		s.at(2, &events.NodeFound{OnNode: events.OnNode{Node: link.B.Node}, Hardware: events.Hardware{Type: mad.Adapter, NumPorts: 1}})
	}
	three := func(s *story) { s.flap("node00000:1", 1); s.flap("node00001:1", 2); s.flap("node00002:1", 3, 70) }
	for _, c := range []struct {
		rule string
		tell func(*story)
		want string
	}{
		{"on: link.down, count: 3, within: 10s", func(s *story) { s.flap("node00001:1", 0, 6, 11, 16) }, "16 node00001:1"},
		{"on: link.down, count: 2, within: 1h, cooldown: 0s", func(s *story) { s.flap("spine0:1", 1, 2, 3, 4, 5) }, "2 leaf0:3, 4 leaf0:3"},
		{"on: link.down", func(s *story) { s.flap("node00001:1", 0, 599, 600) }, "0 node00001:1, 600 node00001:1"},
		{"on: link.down, limit: 1", func(s *story) { s.flap("node00001:1", 1e9, 5, 4) }, "1000000000 node00001:1, 5 node00001:1"}, // a clock set back
		{"on: link.down, count: 2, within: 5s", three, ""},
		{"on: link.down, count: 2, within: 5s, per: Fabric", three, "2 node00001:1"},
		{"on: link.down, group: some", three, "2 node00001:1, 3 node00002:1"},
		{"on: link.down, limit: 2", three, "1 node00000:1, 2 node00001:1, 70 node00002:1"},
		{"on: node, group: some, cooldown: 0s", lose, "1 node00001:0, 2 node00001:0"},
		{"on: '*', where: {type: Adapter, node.name: 'NODE*1'}, cooldown: 0s", lose, "1 node00001:0, 2 node00001:0"},
		{"on: node.lost, where: {type: '!= adapter'}", lose, ""},
		{"on: trap, where: {number: [129, '> 130']}", trap, "1 leaf0:1, 2 leaf0:2"},
		{"on: trap, where: {number: '>= 0x81', suppressed: 0, generic: false}, per: node", trap, "1 leaf0:1"},
	} {
		s := &story{}
		s.Fabric, _ = shapes.Generate("ft2:4")
		c.tell(s)
		given, err := load(t, "publish: x, "+c.rule)
		if err != nil {
			t.Fatal(err)
		}
		m, _ := rules.NewMatcher(given.Rules, given.Policy, func(uint64) (*fabric.Fabric, error) { return s.Snapshot(), nil })
		var got []string
		for e, err := range new(rules.Trial).Try(m, func(yield func(events.Event, error) bool) {
			_ = slices.IndexFunc(s.events, func(e events.Event) bool { return !yield(e, nil) })
		}) {
			if err != nil {
				t.Fatal(c.rule, err)
			}
			port := e.Body.(*events.RuleFired).Port
			got = append(got, fmt.Sprintf("%d %s:%d", e.Time.Unix(), port.Name, port.Num))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s fires at %q, and not %q", c.rule, got, c.want)
		}
	}
}

func TestBadRulesAreRefusedWithTheirLine(t *testing.T) {
	for rule, want := range map[string]string{
		"on: link.dwon, publish: x":                                            "no kind of event is like",
		"on: rule.fired, publish: x":                                           "excluded",
		"publish: x":                                                           "which events",
		"on: trap":                                                             "no action",
		"on: trap, drain: true, run: x":                                        "drain and run",
		"on: trap, publish: 'a.>'":                                             "cannot end a subject",
		"on: trap, webhook: {chat: true}":                                      "url-file",
		"on: trap, publish: x, count: 3":                                       "go together",
		"on: trap, publish: x, count: 3, within: 999h":                         "the most is",
		"on: trap, publish: x, per: rack":                                      "port, node or fabric",
		"on: trap, publish: x, group: nope":                                    "no group",
		"on: trap, publish: x, where: {numbr: 1}":                              "no single value",
		"on: trap, publish: x, where: {port: 1}":                               "no single value",
		"on: trap, publish: x, where: {number: many}":                          "not a number",
		"on: trap, publish: x, where: {port.name: '> a'}":                      "compares numbers",
		"on: node.lost, publish: x, where: {type: swich}":                      "swich",
		"on: trap, drain: true}\n- {name: r, on: trap, run: x":                 "two rules",
		"on: trap, drain: true}\n- {name: s, on: trap, run: 'echo $WEFT_NODE'": "starts no shell",
	} {
		if _, err := load(t, rule); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), ", line ") {
			t.Errorf("%s gives %v, and not %q", rule, err, want)
		}
	}
}

func TestURLsAreReadAsSavedAndNeverQuoted(t *testing.T) {
	const url = "https://chat.example/T0KEN"
	for text, good := range map[string]bool{
		url: true, "\ufeff# operations\r\n\r\n  " + url + " \r\n": true, "": false, url + "\n" + url: false, "chat.example/T0KEN": false, "file:///T0KEN": false,
	} {
		if got, err := config.ReadURL(testenv.File(t, "url", text)); good != (got == url) || err != nil && strings.Contains(err.Error(), "T0KEN") {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
}

func FuzzConditions(f *testing.F) {
	f.Add("dead.nodes.name", "leaf*")
	f.Add("number", ">= 1e3")
	f.Add("port.guid", "!= 0x10")
	f.Fuzz(func(_ *testing.T, field, condition string) {
		rule := rules.Rule{Name: "r", On: []string{"*"}, Publish: "x", Where: map[string][]rules.Condition{field: {rules.Condition(condition)}}}
		m, err := rules.NewMatcher([]rules.Rule{rule}, nil, func(uint64) (*fabric.Fabric, error) { return fabric.New(), nil })
		for _, kind := range events.Kinds() {
			if err == nil {
				_, _ = m.Step(events.Event{Body: sample.Fill(events.New(kind))}) // samples do not fold
			}
		}
	})
}
