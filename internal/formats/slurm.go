package formats

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/hostlist"
)

var (
	// Hosts choose their own names, and none may add a range, a host or a setting to the file.
	slurmName = regexp.MustCompile(`^[A-Za-z][\w-]{0,62}$`)

	// What a device calls itself until it is given a name.
	factoryName = regexp.MustCompile(`(?i)mellanox|^\s*(localhost|HCA-\d+|mlx\d_\d+|(un)?managed|infiniband)\b`)
)

// slurmRoot joins the switches that have none above them. No real switch can have this name.
const slurmRoot = "_fabric"

// WriteSlurm writes a topology.conf for Slurm's topology/tree.
//
// A switch with hosts is a leaf there, and each other one is above its neighbours that are nearer to a leaf.
func WriteSlurm(w io.Writer, f *fabric.Fabric) error {
	level, unnamed := slurmLeaves(f)
	if len(level) == 0 {
		return errors.New("no adapter on a switch has a host's name: run rdma-ndd on the hosts, or give --node-name-map")
	}
	names, standIn := slurmSwitchNames(f), map[*fabric.Node]string{}
	return buffered(w, func(out *bufio.Writer) {
		fmt.Fprintln(out, "# Written by weft, for TopologyPlugin=topology/tree.")
		for _, n := range unnamed {
			fmt.Fprintf(out, "# Left out, since it has no host's name: %v\n", n.GUID)
		}
		roots := map[string]bool{}
		for key := "Nodes"; len(level) > 0; key = "Switches" {
			for _, sw := range level.merge(names, standIn, key == "Nodes") {
				fmt.Fprintf(out, "SwitchName=%s %s=%s\n", names[sw], key, hostlist.Compress(level[sw]))
				if roots[names[sw]] = true; key == "Switches" {
					for _, child := range level[sw] {
						delete(roots, child)
					}
				}
			}
			level = level.above(f, standIn)
		}
		if len(roots) > 1 { // Slurm runs a job only under one switch
			fmt.Fprintf(out, "SwitchName=%s Switches=%s\n", slurmRoot, hostlist.Compress(slices.Collect(maps.Keys(roots))))
		}
	})
}

// slurmLevel is the switches at one height, each with the names of what lies directly beneath it.
type slurmLevel map[*fabric.Node][]string

func slurmLeaves(f *fabric.Fabric) (leaves slurmLevel, unnamed []*fabric.Node) {
	leaves = slurmLevel{}
	for _, n := range f.Sorted() {
		if name := slurmNameOf(n); n.IsHost() && name == "" {
			unnamed = append(unnamed, n)
		} else if n.IsHost() {
			for _, p := range n.Links() {
				if sw := f.Node(p.Peer.Node); sw.IsSwitch() {
					leaves[sw] = append(leaves[sw], name)
				}
			}
		}
	}
	return leaves, unnamed
}

// slurmNameOf is a node's host name without its domain, or empty if it has none that Slurm can take.
func slurmNameOf(n *fabric.Node) string {
	name, _, _ := strings.Cut(fabric.ShortName(n.Name), ".")
	if factoryName.MatchString(n.Name) || !slurmName.MatchString(name) {
		return ""
	}
	return name
}

// slurmSwitchNames falls back on the GUID of a switch that has no name to itself.
func slurmSwitchNames(f *fabric.Fabric) map[*fabric.Node]string {
	names, uses := map[*fabric.Node]string{}, map[string]int{}
	for _, n := range f.Sorted() {
		if n.IsSwitch() {
			names[n] = slurmNameOf(n)
			uses[names[n]]++
		}
	}
	for n, name := range names {
		if name == "" || uses[name] > 1 {
			names[n] = fmt.Sprintf("_%016x_", uint64(n.GUID))
		}
	}
	return names
}

// merge returns the switches to list, and notes which of them stands in for each switch of the level.
// Slurm's work grows with each, so one that reaches nothing more than another does, beside or beneath it, is left out.
func (l slurmLevel) merge(names, standIn map[*fabric.Node]string, leaves bool) (kept []*fabric.Node) {
	for sw, below := range l {
		l[sw] = slices.Compact(slices.Sorted(slices.Values(below)))
	}
	byName := func(a, b *fabric.Node) int {
		return cmp.Or(len(names[a])-len(names[b]), cmp.Compare(names[a], names[b]))
	}
	widestFirst := func(a, b *fabric.Node) int { return cmp.Or(len(l[b])-len(l[a]), byName(a, b)) }
	over := map[string][]*fabric.Node{} // of those kept
	for _, sw := range slices.SortedFunc(maps.Keys(l), widestFirst) {
		rivals := over[l[sw][0]]
		if i := slices.IndexFunc(rivals, func(wide *fabric.Node) bool {
			return !slices.ContainsFunc(l[sw], func(name string) bool { return !slices.Contains(l[wide], name) })
		}); i >= 0 {
			standIn[sw] = names[rivals[i]]
			continue
		}
		if !leaves && len(l[sw]) == 1 {
			standIn[sw] = l[sw][0]
			continue
		}
		standIn[sw], kept = names[sw], append(kept, sw)
		for _, name := range l[sw] {
			over[name] = append(over[name], sw)
		}
	}
	slices.SortFunc(kept, byName)
	return kept
}

// above is the next level: the neighbours that are in none yet.
func (l slurmLevel) above(f *fabric.Fabric, standIn map[*fabric.Node]string) slurmLevel {
	next := slurmLevel{}
	for sw := range l {
		for _, p := range sw.Links() {
			if up := f.Node(p.Peer.Node); up.IsSwitch() && standIn[up] == "" {
				next[up] = append(next[up], standIn[sw])
			}
		}
	}
	return next
}
