package formats

import (
	"fmt"
	"os"
	"strings"

	"github.com/weft-fabric/weft/transport/mad"
)

// ReadGUIDs reads a list such as OpenSM's root GUID file: a GUID on each line, and comments after #.
func ReadGUIDs(path string) (guids []mad.GUID, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	s := newScanner(path, file)
	for s.next() {
		line, _, _ := strings.Cut(s.text, "#")
		if words := strings.Fields(line); len(words) > 0 && (hasHexPrefix(words[0]) || len(words) == 1 && len(words[0]) == 16) {
			guids = append(guids, s.guid(words[0]))
		} else if len(words) > 0 && guids != nil {
			s.garbled("0x0002c90300001234")
		}
	}
	if s.err == nil && guids == nil {
		return nil, fmt.Errorf("%s lists no GUID: write one on each line, like 0x0002c90300001234", path)
	}
	return guids, s.err
}
