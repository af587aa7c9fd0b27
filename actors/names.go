package actors

import (
	"maps"

	"github.com/weft-fabric/weft/transport/mad"
)

// Rename puts another node name map in force, and reports whether that differs from the last.
func (m *Manager) Rename(names map[mad.GUID]string) bool {
	if m.stopped || maps.Equal(names, m.config.Names) {
		return false
	}
	d := m.discovery
	m.config.Names = names
	d.begin()
	for _, dev := range d.sorted() {
		if name := names[dev.info.NodeGUID]; name != dev.alias {
			dev.alias = name
			d.changed.add(dev)
		}
	}
	d.finish()
	return true
}
