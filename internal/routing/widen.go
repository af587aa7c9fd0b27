package routing

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// astray takes the place of the hops of a route that reaches no adapter.
const astray = 255

// class is LIDs whose routes have the same rank and length at every switch, and so get the same groups.
// In a tree it is the hosts of a leaf.
type class struct {
	lids   []int
	column []byte  // the routes of the first
	hops   []uint8 // by switch
}

// classes sorts the adapters' LIDs. It goes by the tables alone, so that a host's leaving changes nothing.
func (s *state) classes() []*class {
	var found [shares][]*class
	inParallel(shares, func(share int) {
		latest, hops := map[int32]*class{}, make([]uint8, s.height) // latest is by home
		for lid := share * len(s.homes) / shares; lid < (share+1)*len(s.homes)/shares; lid++ {
			home, column := s.homes[lid], s.of(lid)
			if home.sw != nowhere && home.port == 0 {
				continue
			}
			c := latest[home.sw]
			if c == nil || !s.belongs(column, c) {
				clear(hops)
				for u := range int32(s.height) {
					s.measure(u, column, hops)
				}
				c = &class{column: column, hops: slices.Clone(hops)}
				latest[home.sw], found[share] = c, append(found[share], c)
			}
			c.lids = append(c.lids, lid)
		}
	})
	return slices.Concat(found[:]...)
}

// measure fills in the hops from switch u to an adapter, counting the last.
func (s *state) measure(u int32, column []byte, hops []uint8) uint8 {
	if hops[u] == 0 {
		switch c := s.channel(u, column[u]); {
		case s.use[c] == open:
			hops[u] = min(s.measure(s.head[c], column, hops), astray-1) + 1
		case s.use[c] == edge && c != 0 && column[u] != 0:
			hops[u] = 1
		default:
			hops[u] = astray
		}
	}
	return hops[u]
}

func (s *state) belongs(column []byte, to *class) bool {
	for u, port := range column {
		if port == to.column[u] {
			continue
		}
		is, was := s.channel(int32(u), port), s.channel(int32(u), to.column[u])
		if s.use[is] != s.use[was] || is == 0 || was == 0 || port == 0 || to.column[u] == 0 ||
			s.use[is] == open && (s.rank[is] != s.rank[was] || to.hops[s.head[is]] != to.hops[s.head[was]]) {
			return false
		}
	}
	return true
}

// choices are the ports of switch u that obey the rule for a class, and make its routes no longer.
func (s *state) choices(u int32, c *class) (mask uint64) {
	if hops, floor := c.hops[u], s.rankOf(u, c.column[u]); hops != astray {
		for _, a := range s.open[u] {
			if c.hops[a.to] < hops && s.rank[a.out] >= floor && s.rises(a.out, c.column[a.to]) {
				mask |= portBit(a.port)
			}
		}
	}
	return mask
}

// widen leads from groups that obey the rule to the widest that do, in three stages: masks shrink
// to what suits both their old LIDs and their new ones, LIDs change groups, and masks grow.
func (s *state) widen(held []fabric.PortGroups) (stages [3][]fabric.PortGroups) {
	for i := range stages {
		stages[i] = slices.Clone(held)
	}
	classes := s.classes()
	inParallel(len(held), func(u int) {
		if s.nodes[u] == nil || s.nodes[u].PortGroupCap == 0 {
			return
		}
		old, size := held[u], s.groupTableSize(int32(u), s.held[u])
		wanted := make([]uint64, len(classes))
		for i, c := range classes {
			if mask := s.choices(int32(u), c); c.lids[0] < size && (several(mask) || mask == old.Mask(mad.LID(c.lids[0]))) {
				wanted[i] = mask // a group of one port stays, which saves rewriting its LIDs
			}
		}
		next := numberGroups(old, classes, ration(wanted, classes, int(s.nodes[u].PortGroupCap)), size)
		if next.Masks == nil {
			return
		}
		between := slices.Clone(next.Masks)
		used := usedGroups(old.Table)
		for i := range between {
			if i >= len(old.Masks) && (used[i] || len(old.Table) < size) {
				between[i] = 0
			} else if used[i] {
				between[i] &= old.Masks[i]
			}
		}
		for len(between) > len(old.Masks) && between[len(between)-1] == 0 {
			between = between[:len(between)-1]
		}
		stages[0][u].Masks, stages[1][u], stages[2][u] = between, fabric.PortGroups{Masks: between, Table: next.Table}, next
	})
	return stages
}

func several(mask uint64) bool { return mask&(mask-1) != 0 }

func usedGroups(table fabric.Table) (used [256]bool) {
	for _, number := range table {
		used[number] = true
	}
	return used
}

// ration keeps as many masks as a switch has room for: those that serve most LIDs.
// Each other class gets the widest of them that lies within its own.
func ration(wanted []uint64, classes []*class, room int) []uint64 {
	lids := map[uint64]int{}
	for i, mask := range wanted {
		if mask != 0 {
			lids[mask] += len(classes[i].lids)
		}
	}
	if len(lids) <= room {
		return wanted
	}
	kept := slices.SortedFunc(maps.Keys(lids), func(a, b uint64) int { return cmp.Or(cmp.Compare(lids[b], lids[a]), cmp.Compare(a, b)) })[:room]
	for i, mask := range wanted {
		wanted[i] = 0
		for _, part := range kept {
			if part&^mask == 0 && (part == mask || several(part)) && bits.OnesCount64(part) > bits.OnesCount64(wanted[i]) {
				wanted[i] = part
			}
		}
	}
	return wanted
}

// numberGroups gives each class its mask. A mask takes the number that most of its LIDs have, so that few of them change.
func numberGroups(old fabric.PortGroups, classes []*class, wanted []uint64, size int) fabric.PortGroups {
	type claim struct {
		mask   uint64
		number uint8
	}
	votes := map[claim]int{}
	for i, c := range classes {
		if wanted[i] != 0 {
			votes[claim{wanted[i], old.Table.Out(mad.LID(c.lids[0]))}] += len(c.lids)
		}
	}
	claims := slices.SortedFunc(maps.Keys(votes), func(a, b claim) int {
		return cmp.Or(cmp.Compare(votes[b], votes[a]), cmp.Compare(a.mask, b.mask), cmp.Compare(a.number, b.number))
	})
	masks, numbers, taken := slices.Clone(old.Masks), map[uint64]uint8{}, [256]bool{}
	give := func(mask uint64, number int) {
		if _, has := numbers[mask]; !has && number >= 0 && number < len(masks) && !taken[number] {
			masks[number], numbers[mask], taken[number] = mask, uint8(number), true
		}
	}
	for _, c := range claims {
		give(c.mask, int(c.number))
	}
	for _, c := range claims {
		give(c.mask, slices.Index(old.Masks, c.mask)) // left from an earlier fault
	}
	for _, c := range claims {
		if _, has := numbers[c.mask]; !has {
			free := slices.Index(taken[:], false)
			masks = append(masks, make([]uint64, max(free+1-len(masks), 0))...)
			give(c.mask, free)
		}
	}
	if masks == nil {
		return old
	}
	table := fabric.Table{}.Resized(max(size, len(old.Table)))
	for i, c := range classes {
		if number, has := numbers[wanted[i]]; has {
			for _, lid := range c.lids {
				if lid < size {
					table[lid] = number
				}
			}
		}
	}
	if slices.Equal(table, old.Table) {
		table = old.Table
	}
	return fabric.PortGroups{Masks: masks, Table: table}
}
