package opensm

import (
	"bufio"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// Export is the files with which OpenSM would keep a fabric's LIDs and partitions.
func Export(f *fabric.Fabric, p *policy.Policy) []formats.Output {
	partitions := formats.Output{Name: "partitions.conf"}
	if p.Partitioned() {
		partitions.Write = func(out *bufio.Writer) { writePartitions(out, f, p) }
	}
	return []formats.Output{partitions, {Name: "guid2lid", Write: func(out *bufio.Writer) {
		leases := maps.Collect(f.Leases())
		for _, guid := range slices.Sorted(maps.Keys(leases)) {
			l := leases[guid]
			fmt.Fprintf(out, "%v 0x%04x 0x%04x\n\n", guid, l.LID, l.LID+l.LMC.Count()-1)
		}
	}}}
}

var notInName = regexp.MustCompile(`^\d|[^\w.-]`)

// writePartitions puts each member on a line of its own, since OpenSM reads only so much of one.
func writePartitions(out *bufio.Writer, f *fabric.Fabric, p *policy.Policy) {
	holders, firsts := map[policy.PKey][]policy.Grant{}, map[policy.PKey][]policy.Grant{}
	for _, n := range f.Sorted() {
		for _, port := range n.EndPorts() {
			for _, key := range policy.Filter(port.PKeys) {
				g, part := policy.Grant{Member: policy.Member{Ports: policy.Only(uint64(port.GUID))}, As: policy.Limited}, policy.PKey(key.Partition())
				if key != key.Partition() {
					if g.As = policy.Full; slices.Contains(port.PKeys, key.Partition()) {
						g.As = policy.Both
					}
				}
				if holders[part] = append(holders[part], g); part != policy.Default && key == port.PKeys[0] {
					firsts[part] = append(firsts[part], g)
				}
			}
		}
	}
	for _, part := range p.Partitions {
		header, members := fmt.Sprintf("%s=%v", notInName.ReplaceAllString(part.Name, "_"), part.PKey), part.Members
		if slices.ContainsFunc(members, func(g policy.Grant) bool { return spell(g.Member) == "" }) {
			members = holders[part.PKey] // OpenSM has no groups
		}
		base := *cmp.Or(part.IPoIB, &policy.Multicast{})
		if base.SL = cmp.Or(base.SL, part.SL); part.IPoIB != nil {
			fmt.Fprintf(out, "%s,ipoib%s:\n", header, groupFlags(base))
		} else {
			fmt.Fprintf(out, "%s%s:\n", header, groupFlags(base))
		}
		for _, g := range part.Multicast {
			fmt.Fprintf(out, "\tmgid=%v%s\n", g.MGID, groupFlags(g))
		}
		if writeMembers(out, members); firsts[part.PKey] != nil {
			fmt.Fprintf(out, "%s,indx0%s:\n", header, groupFlags(policy.Multicast{SL: base.SL}))
			writeMembers(out, firsts[part.PKey])
		}
	}
}

func writeMembers(out *bufio.Writer, members []policy.Grant) {
	for _, g := range members {
		fmt.Fprintf(out, "\t%s=%s,\n", spell(g.Member), g.As)
	}
	fmt.Fprintln(out, "\tNONE;")
}

// spell is OpenSM's word for a member, if it has one.
func spell(m policy.Member) string {
	for word, group := range keywords {
		if m.Group == group {
			return word
		}
	}
	if m.Group != "" || m.Ports.First != m.Ports.Last {
		return ""
	}
	return mad.GUID(m.Ports.First).String()
}

func groupFlags(g policy.Multicast) (text string) {
	flag := func(name string, value uint32) {
		if value != 0 {
			text += fmt.Sprintf(",%s=%d", name, value)
		}
	}
	flag("mtu", uint32(g.MTU))
	flag("rate", uint32(g.Rate))
	flag("Q_Key", g.QKey)
	flag("TClass", uint32(g.TrafficClass))
	flag("FlowLabel", g.FlowLabel)
	for _, scope := range g.Scopes {
		flag("scope", uint32(scope))
	}
	if g.SL != nil {
		text += fmt.Sprintf(",sl=%d", *g.SL)
	}
	return text
}
