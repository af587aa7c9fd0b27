package fabric

import (
	"maps"
	"slices"
)

// A generation is the stretch between two snapshots. What was copied within
// it is seen by no snapshot, and may be changed in place.
type generation *byte

// shared is a part of the model that is copied on its first change in each generation.
type shared[T any] struct {
	value T
	owner generation
}

func editSlice[E any](f *Fabric, s *shared[[]E]) *[]E {
	if s.owner != f.generation {
		s.value, s.owner = slices.Clone(s.value), f.generation
	}
	return &s.value
}

func editMap[K comparable, V any](f *Fabric, s *shared[map[K]V]) map[K]V {
	if s.owner != f.generation {
		s.value, s.owner = maps.Clone(s.value), f.generation
	}
	if s.value == nil {
		s.value = map[K]V{}
	}
	return s.value
}

// editNode returns a node whose own fields may be changed, though not its ports or table.
func (f *Fabric) editNode(id NodeID) *Node {
	n := f.Node(id)
	if n.owner != f.generation {
		n = new(*n)
		n.owner = f.generation
		(*editSlice(f, &f.nodes))[id] = n
	}
	return n
}

func (f *Fabric) editPort(e End) *Port {
	n := f.editNode(e.Node)
	if n.portsOwner != f.generation {
		n.Ports, n.exits, n.portsOwner = slices.Clone(n.Ports), slices.Clone(n.exits), f.generation
	}
	return &n.Ports[e.Port]
}
