package formats

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// Output is a file to be written. One with no Write has no place in this set, and a stale one is removed.
type Output struct {
	Name  string
	Write func(*bufio.Writer)
}

// WriteFolder writes files into a folder, which it makes if need be, and returns their paths.
// None replaces an older one until all are whole.
func WriteFolder(folder string, outputs []Output) (paths []string, err error) {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp(folder, ".weft")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	for _, o := range outputs {
		if o.Write != nil {
			if err := writeFile(filepath.Join(scratch, o.Name), o.Write); err != nil {
				return nil, err
			}
		}
	}
	for _, o := range outputs {
		path := filepath.Join(folder, o.Name)
		if o.Write != nil {
			paths, err = append(paths, path), os.Rename(filepath.Join(scratch, o.Name), path)
		} else if err = os.Remove(path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
	}
	return paths, nil
}

func writeFile(path string, write func(*bufio.Writer)) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(buffered(file, write), file.Close())
}

// buffered lets a writer ignore errors: the buffer keeps the first.
func buffered(w io.Writer, write func(*bufio.Writer)) error {
	out := bufio.NewWriterSize(w, 1<<16)
	write(out)
	return out.Flush()
}

// Dumps is the files that OpenSM leaves, and those on lanes that ibdmchk takes. Nil lanes mean f's own.
func Dumps(f *fabric.Fabric, lanes Lanes) []Output {
	if layers, ok := f.Layers(); ok && lanes == nil {
		lanes = layers
	}
	d := dumper{f, slices.DeleteFunc(f.Sorted(), func(n *fabric.Node) bool { return !n.IsSwitch() }), lanes}
	outputs := []Output{{"opensm-subnet.lst", d.subnet}, {"opensm.mcfdbs", d.mcfdbs}}
	optional := func(wanted bool, name string, write func(*bufio.Writer)) {
		if !wanted {
			write = nil
		}
		outputs = append(outputs, Output{name, write})
	}
	optional(f.Routed(), "opensm.fdbs", d.fdbs)
	optional(f.Routed(), "opensm-lfts.dump", d.lfts)
	optional(lanes != nil, "weft.psl", d.pathSLs)
	optional(lanes != nil, "weft.slvl", d.slToVL)
	return outputs
}

type dumper struct {
	*fabric.Fabric
	switches []*fabric.Node
	lanes    Lanes
}

func (d dumper) subnet(out *bufio.Writer) {
	for _, n := range d.Sorted() {
		for num, p := range n.Links() {
			d.listEnd(out, n.End(num))
			d.listEnd(out, p.Peer)
			speed := gbps(p.Speed)
			if p.Speed == mad.FDR10 {
				speed = p.Speed.String()
			}
			state := "ACT"
			if d.Manager.Started != nil && !d.Active(n.End(num)) {
				state = "INI"
			}
			fmt.Fprintf(out, "PHY=%v LOG=%s SPD=%s\n", p.Width, state, speed)
		}
	}
}

func (d dumper) listEnd(out *bufio.Writer, at fabric.End) {
	n, p := d.Node(at.Node), endPort(d.Fabric, at)
	kind := byType(n, "CA", "SW", "Rt")
	if claimed := d.Manager.Claimed; claimed != nil && claimed.PortGUID == p.GUID {
		kind += "-SM"
	}
	fmt.Fprintf(out, "{ %s Ports:%02X SystemGUID:%016x NodeGUID:%016x PortGUID:%016x VenID:%06X DevID:%04X Rev:%08X {%s} LID:%04X PN:%02X } ",
		kind, n.NumPorts, uint64(n.SystemGUID), uint64(n.GUID), uint64(p.GUID), n.VendorID, n.DeviceID, n.Revision,
		strings.ReplaceAll(n.Name, "}", ")"), p.LID, at.Port) // a brace would end the name
}

// texts formats each number below n once, since a large fabric's dumps have millions of lines.
func texts(n int, format func(int) string) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = format(i)
	}
	return all
}

func (d dumper) fdbs(out *bufio.Writer) {
	lids := texts(int(d.MaxLID())+1, func(lid int) string { return fmt.Sprintf("0x%04X : ", lid) })
	ports := texts(mad.NoRoute+1, func(port int) string { return fmt.Sprintf("%03d\n", port) })
	ports[mad.NoRoute] = "UNREACHABLE\n"
	for _, sw := range d.switches {
		fmt.Fprintf(out, "dump_ucast_routes: Switch %v\nLID    : Port\n", sw.GUID)
		for lid := 1; lid < len(lids); lid++ {
			out.WriteString(lids[lid])
			out.WriteString(ports[sw.LFT.Out(mad.LID(lid))])
		}
	}
}

func (d dumper) lfts(out *bufio.Writer) {
	top := int(d.MaxLID())
	lids := texts(top+1, func(lid int) string { return fmt.Sprintf("0x%04x ", lid) })
	ports := texts(mad.NoRoute, func(port int) string { return fmt.Sprintf("%03d # ", port) })
	owners := texts(top+1, func(lid int) string {
		end := d.ByLID(mad.LID(lid))
		if !end.Valid() {
			return "unknown node and type\n"
		}
		n := d.Node(end.Node)
		return fmt.Sprintf("%s portguid %v: '%s'\n", byType(n, "Channel Adapter", "Switch", "Router"), d.Port(end).GUID, n.Name)
	})
	for _, sw := range d.switches {
		fmt.Fprintf(out, "Unicast lids [0-%d] of switch Lid %d guid %v ('%s'):\n", top, sw.Ports[0].LID, sw.GUID, sw.Name)
		for lid, port := range sw.LFT[:min(len(sw.LFT), top+1)] {
			if port != mad.NoRoute {
				out.WriteString(lids[lid])
				out.WriteString(ports[port])
				out.WriteString(owners[lid])
			}
		}
		fmt.Fprintf(out, "%d lids dumped\n", top)
	}
}

func (d dumper) mcfdbs(out *bufio.Writer) {
	for _, sw := range d.switches {
		if len(sw.MFT) > 0 {
			fmt.Fprintf(out, "\nSwitch %v\nLID    : Out Port(s)\n", sw.GUID)
		}
		for _, mlid := range slices.Sorted(maps.Keys(sw.MFT)) {
			fmt.Fprintf(out, "0x%04X :", uint32(mlid))
			for _, port := range sw.MFT[mlid].Ports() {
				fmt.Fprintf(out, " 0x%03X ", port)
			}
			fmt.Fprintln(out)
		}
	}
}

// pathSLs names a source by its node, as ibdmchk wants. The further ports of an
// adapter may use other SLs, so they are named by their own GUIDs where they do.
func (d dumper) pathSLs(out *bufio.Writer) {
	var first fabric.End
	for src, lid := range paths(d.Fabric) {
		if src.Node != first.Node {
			first = src
		}
		guid, sl := d.Node(src.Node).GUID, d.lanes.SL(src, lid)
		if src != first {
			if guid = d.Port(src).GUID; sl == d.lanes.SL(first, lid) {
				continue
			}
		}
		fmt.Fprintf(out, "%v %d %d\n", guid, lid, sl)
	}
}

func (d dumper) slToVL(out *bufio.Writer) {
	for _, sw := range d.switches {
		for in, port := range turns(sw) {
			fmt.Fprintf(out, "%v %d %d", sw.GUID, in, port)
			for sl := uint8(0); sl < numSLs; sl += 2 {
				fmt.Fprintf(out, " 0x%x%x", d.lanes.VL(sw, in, port, sl), d.lanes.VL(sw, in, port, sl+1))
			}
			fmt.Fprintln(out)
		}
	}
}
