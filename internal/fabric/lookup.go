package fabric

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

var (
	withPort = regexp.MustCompile(`(?i)^(.+?)(?::(\d+)|\[(\d+)\]|\s+port\s+(\d+))$`)
	guidForm = regexp.MustCompile(`(?i)^(?:0x([0-9a-f]{1,16})|(?:[hsr]-)?([0-9a-f]{16}))$`)
	lidForm  = regexp.MustCompile(`(?i)^(?:lid[:= ]\s*)?(\d{1,5})$`)
)

// Lookup finds the one node or port that an operator means: a name, a node or
// port GUID, or a LID, then perhaps a port as in "leaf3:17" or "leaf3[17]".
// The port is 0 where the text names a whole node.
func (f *Fabric) Lookup(text string) (End, error) {
	text = strings.TrimSpace(text)
	// A whole name wins, since names may look like anything.
	found, parts := f.Match(text), withPort.FindStringSubmatch(text)
	if len(found) > 0 || parts == nil {
		return f.only(text, found)
	}
	end, err := f.only(parts[1], f.Match(parts[1]))
	if err != nil {
		return End{}, err
	}
	n, digits := f.Node(end.Node), parts[2]+parts[3]+parts[4]
	num, err := strconv.ParseUint(digits, 10, 8)
	if err != nil {
		return End{}, fmt.Errorf("%v has no port %s: its ports are 1 to %d", n.Ref(), digits, n.NumPorts)
	}
	return f.Find(n.PortRef(uint8(num)))
}

func (f *Fabric) only(text string, found []End) (End, error) {
	const shown = 4
	switch len(found) {
	case 0:
		return End{}, fmt.Errorf("nothing in the fabric is called %q: give a node's name, a GUID or a LID, as `weft topology` shows them", text)
	case 1:
		return found[0], nil
	}
	var some []string
	for _, end := range found[:min(len(found), shown)] {
		some = append(some, fmt.Sprintf("%v (%v)", f.Node(end.Node).Ref(), f.Node(end.Node).GUID))
	}
	return End{}, fmt.Errorf("%q fits %d nodes, among them %s: give a full name or a GUID", text, len(found), strings.Join(some, ", "))
}

// Match finds all that a name, a GUID or a LID may mean, in order of GUID.
// Letter case is ignored, and a host's name finds each of its adapters.
func (f *Fabric) Match(text string) []End { return f.Directory().Match(text) }

// Directory answers many questions about one fabric's names, each in constant time.
type Directory struct {
	f           *Fabric
	full, short map[string][]End
}

// Directory indexes the names as they are now.
func (f *Fabric) Directory() Directory {
	d := Directory{f, map[string][]End{}, map[string][]End{}}
	for _, n := range f.Sorted() {
		full, short := strings.ToLower(strings.TrimSpace(n.Name)), strings.ToLower(ShortName(n.Name))
		d.full[full], d.short[short] = append(d.full[full], n.End(0)), append(d.short[short], n.End(0))
	}
	return d
}

// Match is Fabric.Match. The caller must not change the result.
func (d Directory) Match(text string) []End {
	f := d.f
	if parts := guidForm.FindStringSubmatch(text); parts != nil {
		guid, _ := mad.ParseGUID(parts[1] + parts[2])
		if n := f.ByGUID(guid); n != nil {
			return []End{n.End(0)}
		}
		if end := f.ByPortGUID(guid); end.Valid() {
			return []End{end}
		}
	}
	for _, names := range [...]map[string][]End{d.full, d.short} {
		if found := names[strings.ToLower(text)]; found != nil && text != "" {
			return found
		}
	}
	if parts := lidForm.FindStringSubmatch(text); parts != nil {
		lid, _ := strconv.Atoi(parts[1])
		if end := f.ByLID(mad.LID(lid)); end.Valid() {
			return []End{end}
		}
	}
	return nil
}

// ShortName is the host name within a node description: node7 in "node7 mlx5_0",
// and leaf3 in "MF0;leaf3:MQM8700/U1".
func ShortName(description string) string {
	if _, managed, ok := strings.Cut(description, "MF0;"); ok {
		description, _, _ = strings.Cut(managed, ":")
	}
	name, _, _ := strings.Cut(strings.TrimSpace(description), " ")
	return name
}

// Names reports whether text, as Lookup takes it, means a port that may have left the fabric.
func Names(text string, port events.Port) bool {
	alone := New()
	err := alone.Add(&events.NodeFound{OnNode: events.OnNode{Node: port.Node}, Hardware: events.Hardware{Type: mad.Switch, NumPorts: mad.MaxPorts}})
	found, _ := alone.Lookup(text)
	return err == nil && found.Valid() && found.Port == port.Num
}
