package formats

import (
	"fmt"
	"regexp"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

var (
	nameLine  = regexp.MustCompile(`(?i)^0x[0-9a-f]{5,}\s+"`)
	nameEntry = regexp.MustCompile(`^(\w+)\s+(?:"([^"]*)"\s*#.*|"(.*)"|([^\s"]+))$`)
)

// nameReader reads a node name map.
type nameReader struct {
	*scanner
	names map[mad.GUID]string
}

func openNames(s *scanner, into *Files) reader {
	if into.names == nil {
		into.names = map[mad.GUID]string{}
	}
	return &nameReader{s, into.names}
}

func (r *nameReader) read(line string) bool {
	if !hasHexPrefix(line) {
		return false
	}
	m := nameEntry.FindStringSubmatch(line)
	if m == nil {
		r.garbled(`0x0002c90300001234 "leaf3"`)
		return true
	}
	guid, name := r.guid(m[1]), mad.Description([]byte(m[2]+m[3]+m[4]))
	if other, ok := r.names[guid]; ok && other != name {
		r.fail("%v is called %q here, and %q before", guid, name, other)
	}
	r.names[guid] = name
	return true
}

func (*nameReader) end() {}

// ReadNames reads a node name map. The empty path is a map of no names.
func ReadNames(path string) (map[mad.GUID]string, error) {
	if path == "" {
		return nil, nil
	}
	f, err := Load(path)
	if err == nil && f.names == nil {
		err = fmt.Errorf(`%s is no node name map: expected lines such as 0x0002c90300001234 "leaf3"`, path)
	}
	if err != nil {
		return nil, err
	}
	return f.names, nil
}

// Rename applies a node name map. It passes over GUIDs that are not in the fabric, since a map outlives the hardware.
func (m *Model) Rename(names map[mad.GUID]string) error {
	for _, n := range m.Sorted() {
		if name := names[n.GUID]; name != "" {
			renamed := events.OnNode{Node: events.Node{GUID: n.GUID, Name: name}}
			if err := m.Add(&events.NodeChanged{OnNode: renamed, OldName: n.Name, SystemGUID: n.SystemGUID, Description: n.Description()}); err != nil {
				return err
			}
		}
	}
	return nil
}
