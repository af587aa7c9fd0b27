package serve

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

// command is one thing that the console can do. Its arguments are checked before it runs.
type command struct {
	name, help string
	arguments  []argument
	run        func(*Server, line) (string, error)
}

// argument is a node with an optional port, unless it is text or has a limit.
type argument struct {
	name     string
	text     bool
	limit    uint64
	optional bool
}

// line is the arguments of a command, by kind and in order. Numbers left out are zero.
type line struct {
	places  []place
	numbers []uint64
	text    string
}

type place struct {
	node mad.GUID
	port uint8
}

// word is a quoted or bare word, with the port that may follow it.
var word = regexp.MustCompile(`(?:"([^"]*)"|([^\s\["]+))(?:\s*\[(\d+)\])?`)

// ErrQuit is what the console's Quit command returns.
var ErrQuit = errors.New("the console said Quit")

// Command carries out one line of the console, and returns what it prints.
func (s *Server) Command(text string) (out string, err error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if text == "" || text[0] == '#' {
		return text, nil // as ibsim does, which scripts rely on
	}
	words, all := word.FindAllStringSubmatch(text, -1), commands()
	if len(words) == 0 || strings.TrimSpace(word.ReplaceAllString(text, "")) != "" {
		return "", fmt.Errorf("%q has a stray quote or bracket: write a port as \"leaf0\"[3]", text)
	}
	i := slices.IndexFunc(all, func(c command) bool { return strings.EqualFold(c.name, words[0][0]) })
	if i < 0 {
		return "", fmt.Errorf("there is no command %q: try Help", words[0][0])
	}
	s.Do(func(f *sim.Fabric) {
		var l line
		if l, err = all[i].parse(f, words[1:]); err == nil {
			out, err = all[i].run(s, l)
		}
	})
	return out, err
}

func (c command) usage() string {
	words := []string{c.name}
	for _, a := range c.arguments {
		if a.optional {
			a.name = "[" + a.name + "]"
		}
		words = append(words, a.name)
	}
	return strings.Join(words, " ")
}

func (c command) parse(f *sim.Fabric, words [][]string) (l line, err error) {
	if len(words) > len(c.arguments) || len(words) < len(c.arguments) && !c.arguments[len(words)].optional {
		return l, fmt.Errorf("write %s", c.usage())
	}
	for i, w := range words {
		switch a, value := c.arguments[i], w[1]+w[2]; {
		case a.text:
			l.text = value
		case a.limit > 0:
			n, err := strconv.ParseUint(w[0], 0, 64)
			if err != nil || n > a.limit {
				return l, fmt.Errorf("%s must be a number from 0 to %d: write %s", a.name, a.limit, c.usage())
			}
			l.numbers = append(l.numbers, n)
		default:
			if w[3] != "" && w[3] != "0" {
				value += "[" + w[3] + "]"
			}
			node, port, err := f.Find(cmp.Or(value, w[0])) // "" is no name for the first node here
			if err != nil {
				return l, err
			}
			l.places = append(l.places, place{node, port})
		}
	}
	l.numbers = append(l.numbers, make([]uint64, len(c.arguments))...)
	return l, nil
}

// fault makes a command of something done to the first place named.
func fault(name, help string, do func(*sim.Fabric, mad.GUID, uint8, line) error, more ...argument) command {
	return command{name, help, append([]argument{{name: "NODE"}}, more...), func(s *Server, l line) (string, error) {
		return "", do(s.fabric, l.places[0].node, l.places[0].port, l)
	}}
}

func number(name string, limit uint64) argument { return argument{name: name, limit: limit} }
func optional(name string, limit uint64) argument {
	return argument{name: name, limit: limit, optional: true}
}

func commands() []command { return slices.Concat(cableCommands(), deviceCommands(), serverCommands()) }

func cableCommands() []command {
	return []command{
		fault("Unlink", "pull a cable, or all of a node's", func(f *sim.Fabric, n mad.GUID, p uint8, _ line) error { return f.Unlink(n, p) }),
		fault("ReLink", "put them back", func(f *sim.Fabric, n mad.GUID, p uint8, _ line) error { return f.Relink(n, p) }),
		fault("Link", "join two free ports", func(f *sim.Fabric, n mad.GUID, p uint8, l line) error {
			return f.Link(n, p, l.places[1].node, l.places[1].port)
		}, argument{name: "NODE"}),
		fault("Bounce", "drop a link and train it again", func(f *sim.Fabric, n mad.GUID, p uint8, _ line) error { return f.Bounce(n, p) }),
		fault("Clear", "unlink, and reset the node if no port is named", func(f *sim.Fabric, n mad.GUID, p uint8, _ line) error {
			if p != 0 {
				return f.Unlink(n, p)
			}
			return errors.Join(f.Unlink(n, 0), f.Kill(n), f.Revive(n))
		}),
		fault("Error", "lose MADs that enter a port", func(f *sim.Fabric, n mad.GUID, p uint8, l line) error {
			return f.SetErrorRate(n, p, float64(l.numbers[0])/100, mad.Attribute(l.numbers[1]))
		}, number("PERCENT", 100), optional("ATTRIBUTE", math.MaxUint16)),
		fault("Downgrade", "make an Omni-Path link lose lanes", func(f *sim.Fabric, n mad.GUID, p uint8, l line) error {
			return f.Downgrade(n, cmp.Or(p, 1), mad.STLWidths(1<<l.numbers[0]>>1).Widest())
		}, number("LANES", 4)),
		fault("MgmtAllowed", "say whether the HFI on a link may manage", func(f *sim.Fabric, n mad.GUID, p uint8, l line) error {
			return f.AllowManagement(n, cmp.Or(p, 1), l.numbers[0] == 1)
		}, number("0|1", 1)),
		fault("PerformanceSet", "set a counter", setCounter, argument{name: "PortCounters.NAME=VALUE", text: true}),
	}
}

func deviceCommands() []command {
	return []command{
		fault("Kill", "cut the power", func(f *sim.Fabric, n mad.GUID, _ uint8, _ line) error { return f.Kill(n) }),
		fault("Revive", "restore it", func(f *sim.Fabric, n mad.GUID, _ uint8, _ line) error { return f.Revive(n) }),
		fault("Silence", "stop the agent", func(f *sim.Fabric, n mad.GUID, _ uint8, _ line) error { return f.Silence(n, true) }),
		fault("Ignore", "acknowledge Sets and apply none", func(f *sim.Fabric, n mad.GUID, _ uint8, _ line) error { return f.IgnoreSets(n, true) }),
		fault("Refuse", "drop SMPs that come by LID", func(f *sim.Fabric, n mad.GUID, _ uint8, _ line) error { return f.RefuseLIDRouted(n, true) }),
		fault("Forge", "claim another GUID in NodeInfo alone", func(f *sim.Fabric, n mad.GUID, _ uint8, l line) error {
			return f.Forge(n, func(info *mad.NodeInfo) {
				info.NodeGUID, info.PortGUID = mad.GUID(l.numbers[0]), mad.GUID(l.numbers[0])
			})
		}, number("GUID", math.MaxUint64)),
		fault("Heal", "undo Silence, Ignore, Refuse, Forge and Error", func(f *sim.Fabric, n mad.GUID, _ uint8, _ line) error {
			return errors.Join(f.Silence(n, false), f.IgnoreSets(n, false), f.RefuseLIDRouted(n, false), f.Forge(n, nil), f.SetErrorRate(n, 0, 0, 0))
		}),
		fault("Guid", "change a node's GUID, or a port's", func(f *sim.Fabric, n mad.GUID, p uint8, l line) error {
			if p != 0 {
				return f.SetPortGUID(n, p, mad.GUID(l.numbers[0]))
			}
			return f.SetGUID(n, mad.GUID(l.numbers[0]))
		}, number("GUID", math.MaxUint64)),
		fault("Baselid", "change a port's LID", func(f *sim.Fabric, n mad.GUID, p uint8, l line) error {
			return f.SetLID(n, cmp.Or(p, 1), mad.LID(l.numbers[0]), mad.LMC(l.numbers[1]))
		}, number("LID", math.MaxUint16), optional("LMC", uint64(mad.MaxLMC))),
		fault("Rename", "change a description", func(f *sim.Fabric, n mad.GUID, _ uint8, l line) error {
			return f.Rename(n, l.text)
		}, argument{name: "TEXT", text: true}),
		fault("Corrupt", "change an entry of a forwarding table", func(f *sim.Fabric, n mad.GUID, _ uint8, l line) error {
			return f.CorruptRoute(n, mad.LID(l.numbers[0]), uint8(l.numbers[1]))
		}, number("LID", uint64(mad.MaxUnicastLID)), number("PORT", mad.NoRoute)),
		fault("Target", "make a storage target", func(f *sim.Fabric, n mad.GUID, _ uint8, _ line) error { return f.MakeTarget(n) }),
	}
}

func serverCommands() []command {
	const maxTrapRate = 100_000
	trap := []argument{{name: "NODE"}, number("NUMBER", math.MaxUint16), optional("PER-SECOND", maxTrapRate)}
	return []command{
		{"Trap", "raise a trap, once or until Calm", trap, (*Server).trap},
		{"Calm", "end all storms of traps", nil, func(s *Server, _ line) (string, error) {
			for _, stop := range s.storms {
				stop()
			}
			s.storms = nil
			return "", nil
		}},
		{"LoseTraps", "lose a share of all traps", []argument{number("PERCENT", 100)}, func(s *Server, l line) (string, error) {
			s.fabric.LoseTraps(float64(l.numbers[0]) / 100)
			return "", nil
		}},
		{"Stats", "print the counters, as JSON", nil, func(s *Server, _ line) (string, error) {
			text, err := json.Marshal(s.stats())
			return string(text), err
		}},
		{"Violations", "list what hardware would have punished", nil, func(s *Server, _ line) (string, error) {
			var lines []string
			for _, v := range s.fabric.Violations() {
				lines = append(lines, v.String())
			}
			return strings.Join(lines, "\n"), nil
		}},
		{"Attached", "list the clients", nil, func(s *Server, _ line) (string, error) { return strings.Join(s.clients(), "\n"), nil }},
		{"Help", "list the commands", nil, help},
		{"Quit", "stop the simulator", nil, func(*Server, line) (string, error) { return "", ErrQuit }},
	}
}

func setCounter(f *sim.Fabric, node mad.GUID, port uint8, l line) error {
	var counter mad.Counter
	name, digits, _ := strings.Cut(l.text[strings.IndexByte(l.text, '.')+1:], "=")
	if err := counter.UnmarshalText([]byte(name)); err != nil {
		return err
	}
	value, err := strconv.ParseUint(digits, 0, 64)
	if err != nil {
		return fmt.Errorf("%q is not a number: write PortCounters.%v=77", digits, counter)
	}
	return f.SetCounter(node, port, counter, value)
}

func (s *Server) trap(l line) (string, error) {
	const maxStorms = 64
	at, number, rate := l.places[0], mad.TrapNumber(l.numbers[0]), time.Duration(l.numbers[1])
	if rate == 0 {
		return "", s.fabric.Trap(at.node, cmp.Or(at.port, 1), number)
	}
	if len(s.storms) == maxStorms {
		return "", fmt.Errorf("%d storms are raging already: say Calm", maxStorms)
	}
	stop, err := s.fabric.Storm(at.node, cmp.Or(at.port, 1), number, time.Second/rate)
	if err == nil {
		s.storms = append(s.storms, stop)
	}
	return "", err
}

func help(*Server, line) (string, error) {
	lines := []string{`NODE is a name or a GUID, and perhaps a port: "leaf0", "S-0002c90300001234"[3]`}
	for _, c := range commands() {
		lines = append(lines, fmt.Sprintf("  %-44s %s", c.usage(), c.help))
	}
	return strings.Join(lines, "\n"), nil
}
