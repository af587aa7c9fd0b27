package routing

import (
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// columns holds every table, LID by LID, since that is how routes are read.
type columns struct {
	height int
	ports  []byte
}

// of is each switch's output port for lid.
func (c columns) of(lid int) []byte { return c.ports[lid*c.height:][:c.height:c.height] }

func (c *columns) grow(lids int) {
	if more := lids*c.height - len(c.ports); more > 0 {
		added := slices.Repeat([]byte{mad.NoRoute}, more)
		if c.ports != nil {
			added = slices.Concat(c.ports, added)
		}
		c.ports = added
	}
}

// noRoutes returns empty columns.
func (g *graph) noRoutes() columns {
	c := columns{height: len(g.seats)}
	c.grow(len(g.homes))
	return c
}

func (g *graph) readColumns(tables []fabric.Table) columns {
	c := g.noRoutes()
	inParallel(len(g.homes)/mad.LFTBlockSize, func(block int) {
		first := block * mad.LFTBlockSize
		for u, table := range tables {
			for lid := first; lid < min(first+mad.LFTBlockSize, len(table)); lid++ {
				c.ports[lid*c.height+u] = table[lid]
			}
		}
	})
	return c
}

// tables turns columns into one table for each switch.
func (c columns) tables(g *graph) []fabric.Table {
	const group = 64 // switches that share a cache line of a column
	tables := make([]fabric.Table, c.height)
	inParallel((c.height+group-1)/group, func(i int) {
		some := tables[i*group : min((i+1)*group, c.height)]
		for first := 0; first < g.size; first += mad.LFTBlockSize {
			for j := range some {
				u := i*group + j
				if first == 0 && g.nodes[u] != nil {
					some[j] = make(fabric.Table, g.tableSize(int32(u), 0))
				}
				for lid := first; lid < min(first+mad.LFTBlockSize, len(some[j])); lid++ {
					some[j][lid] = c.ports[lid*c.height+u]
				}
			}
		}
	})
	return tables
}
