package formats

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// arrow is a connection, perhaps with its width and speed, as in -4x-10G->.
const arrow = `\s+-(?:(\d+x)-)?(?:([\w.]+?)G?-)?>\s*`

var (
	ibnlStart    = regexp.MustCompile(`^(?:TOP)?SYSTEM\s+[^\s,]+(?:\s*,\s*[^\s,]+)*$`)
	ibnlBoard    = regexp.MustCompile(`(?i)^(TOP)?SYSTEM\s+([^\s,]+(?:\s*,\s*[^\s,]+)*)$`)
	ibnlInstance = regexp.MustCompile(`(?i)^(?:NODE\s+(SW|CA|HCA)\s+(\d+)|SUBSYSTEM)\s+(\S+)\s+(\S+)$`)
	ibnlWire     = regexp.MustCompile(`(?i)^(\S+)` + arrow + `(\S+)(?:\s+(\S+))?$`)
	ibnlStub     = regexp.MustCompile(`^(?:NODE\b|SUBSYSTEM\b|\S+\s+-\S*(?:$|>))`)
	digits       = regexp.MustCompile(`\d+`)
)

// board is a SYSTEM or a TOPSYSTEM. All maps of names here have lower-case keys.
type board struct {
	instances []*instance
	siblings  map[string]*board // of the same file
	err       error             // of that file
}

// instance is a chip, or another board.
type instance struct {
	Origin
	name, master string
	kind         mad.NodeType // zero for a board
	ports        int
	wires        []wire
}

// wire leads from a port of an instance to a port of another, or with no port to a connector of the board.
type wire struct {
	Origin
	from, to, port string
	signal         events.Signal
}

// ibnlReader reads the definition of one system.
type ibnlReader struct {
	*scanner
	library  *library
	boards   map[string]*board
	tops     []string
	board    *board
	instance *instance
}

func openIBNL(s *scanner, into *Files) reader {
	return &ibnlReader{scanner: s, library: &into.library, boards: map[string]*board{}}
}

func (r *ibnlReader) read(line string) bool {
	line, _, _ = strings.Cut(line, "#")
	line = strings.TrimSpace(line)
	if m := ibnlBoard.FindStringSubmatch(line); m != nil {
		r.board, r.instance = &board{siblings: r.boards}, nil
		for name := range strings.SplitSeq(strings.ToLower(m[2]), ",") {
			if r.boards[strings.TrimSpace(name)] = r.board; m[1] != "" {
				r.tops = append(r.tops, strings.TrimSpace(name))
			}
		}
	} else if m := ibnlInstance.FindStringSubmatch(line); m != nil && r.board != nil {
		r.instance = &instance{Origin: r.Origin, master: m[3], name: m[4], ports: int(r.port(m[2], 10))}
		if m[1] != "" {
			r.instance.kind = nodeType(m[1])
		}
		r.board.instances = append(r.board.instances, r.instance)
	} else if m := ibnlWire.FindStringSubmatch(line); m != nil && r.instance != nil {
		r.instance.wires = append(r.instance.wires, wire{r.Origin, m[1], m[4], m[5], signal(m[2], m[3])})
	} else if ibnlStub.MatchString(line) {
		r.garbled("NODE SW 36 MT48436 U1, and under it 1 -> P1")
	} else {
		return false
	}
	return true
}

func (r *ibnlReader) end() {
	if r.tops == nil {
		r.fail("the file ends with no TOPSYSTEM: is it cut off?")
	}
	for _, name := range r.tops {
		if r.library.systems == nil {
			r.library.systems = map[string]*board{}
		}
		if r.library.systems[name] == nil {
			r.library.systems[name], r.boards[name].err = r.boards[name], r.err
		}
	}
}

// library finds the definitions of systems. The first of a name wins.
type library struct {
	systems  map[string]*board
	folders  []string
	searched bool
	broken   error // the first file in the folders that could not be read
}

// system looks among the files that were read, then beside them, then where ibdm does.
func (l *library) system(name string) *board {
	name = strings.ToLower(name)
	if l.systems[name] == nil && !l.searched {
		l.searched = true
		installed, _ := filepath.Glob("/usr/lib*/ibdm*/ibnl")
		multiarch, _ := filepath.Glob("/usr/lib/*/ibdm*/ibnl")
		for _, folder := range slices.Concat(slices.Compact(l.folders), filepath.SplitList(os.Getenv("IBDM_IBNL_PATH")), installed, multiarch) {
			entries, _ := os.ReadDir(folder) // a search path may name what is not there
			for _, entry := range entries {
				if strings.EqualFold(filepath.Ext(entry.Name()), ".ibnl") {
					l.broken = cmp.Or(l.broken, l.load(filepath.Join(folder, entry.Name())))
				}
			}
		}
	}
	return l.systems[name]
}

func (l *library) load(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	r := &ibnlReader{scanner: newScanner(path, file), library: l, boards: map[string]*board{}}
	for r.next() {
		r.read(r.text)
	}
	r.end()
	return r.err
}

// Limits on the expansion of boards, which may hold each other.
const (
	maxPath  = 256 // the length of a name such as leaf1/U1
	maxSteps = 2 * MaxPorts
)

// pin is a chip's port, as seen at a board's connector.
type pin struct {
	plug
	name   string
	signal events.Signal
}

// assembly turns systems into nodes.
type assembly struct {
	*Builder
	steps     int
	system    string
	modifiers map[string]string // by the path of a board; each is deleted once used
}

// build adds the nodes and inner links of a board, and returns its connectors.
func (a *assembly) build(b *board, prefix string) (map[string]pin, error) {
	inner := make(map[string]func(port string) (pin, bool), len(b.instances))
	for _, in := range b.instances {
		if a.steps += 1 + len(in.wires); a.steps > maxSteps || len(prefix)+len(in.name) > maxPath {
			return nil, in.Errorf("boards nest until a name is longer than %d bytes, or have more than %d parts and wires in all", maxPath, maxSteps)
		}
		if inner[strings.ToLower(in.name)] != nil {
			return nil, in.Errorf("the board already has a part called %q", in.name)
		}
		ports, err := a.place(b, in, prefix+in.name)
		if err != nil {
			return nil, err
		}
		inner[strings.ToLower(in.name)] = ports
	}
	connectors := map[string]pin{}
	for _, in := range b.instances {
		for _, w := range in.wires {
			if err := w.lay(inner[strings.ToLower(in.name)], inner, connectors); err != nil {
				return nil, w.Errorf("%w", err)
			}
		}
	}
	return connectors, nil
}

// lay leaves out a wire whose end is absent, as it is on a board that was removed or is of another flavour.
func (w wire) lay(own func(string) (pin, bool), inner map[string]func(string) (pin, bool), connectors map[string]pin) error {
	near, ok := own(w.from)
	if !ok {
		return nil
	}
	near.signal = inherit(near.signal, w.signal)
	if w.port == "" {
		connectors[strings.ToLower(w.to)] = pin{near.plug, w.to, near.signal}
		return near.exists()
	}
	other := inner[strings.ToLower(w.to)]
	if other == nil {
		return fmt.Errorf("the board has no part called %q: is the file cut off?", w.to)
	}
	if far, ok := other(w.port); ok {
		return join(near.plug, far.plug, inherit(near.signal, far.signal))
	}
	return nil
}

// inherit takes from outer what inner leaves unsaid.
func inherit(inner, outer events.Signal) events.Signal {
	return events.Signal{Width: cmp.Or(inner.Width, outer.Width), Speed: cmp.Or(inner.Speed, outer.Speed)}
}

// place adds an instance, and returns the way to its ports.
func (a *assembly) place(parent *board, in *instance, path string) (func(string) (pin, bool), error) {
	if in.kind != 0 {
		p, err := a.Add(in.kind, a.system+"/"+path, in.ports)
		if err != nil {
			return nil, in.Errorf("%w", err)
		}
		device, _ := strconv.ParseUint(digits.FindString(in.master), 10, 16) // as in MT47396; not every name has one
		p.DeviceID, p.system, p.slot = uint16(device), a.system, path
		return func(port string) (pin, bool) {
			num, _ := strconv.ParseUint(port, 10, 8) // no chip has what a bad number gives, 0 or 255
			return pin{plug: plug{p, uint8(num)}}, true
		}, nil
	}
	var connectors map[string]pin
	master, modifier := in.master, a.modifiers[strings.ToLower(path)]
	delete(a.modifiers, strings.ToLower(path))
	if !slices.Contains([]string{"r", "x", "removed"}, modifier) {
		if modifier != "" {
			master += ":" + modifier
		}
		b := parent.siblings[strings.ToLower(master)]
		if b == nil {
			return nil, in.Errorf("the file defines no SYSTEM %q, which %q of %q needs", master, path, a.system)
		}
		var err error
		if connectors, err = a.build(b, path+"/"); err != nil {
			return nil, err
		}
	}
	return func(port string) (pin, bool) {
		p, ok := connectors[strings.ToLower(port)]
		return p, ok
	}, nil
}
