package main

import (
	"fmt"
	"io"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/lids"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/transport/mad"
)

// engineFlags is embedded by the commands that route.
type engineFlags struct {
	Routing       string `help:"The routing engine: default, lash, file, minhop, updn, ftree, dor, dfsssp or nue." placeholder:"ENGINE"`
	Roots         string `help:"For updn, a file with the GUID of a top switch on each line." placeholder:"FILE"`
	Tables        string `help:"For file, a dump of forwarding tables." placeholder:"PATH"`
	PathSLs       string `name:"path-sls" help:"A dump of path SLs, with which another manager's layered tables are adopted." placeholder:"FILE"`
	AllowDeadlock bool   `help:"For file, load the tables even if they have a credit loop."`
}

func (f engineFlags) engine() (o routing.Options, err error) {
	o = routing.Options{Engine: f.Routing, AllowDeadlock: f.AllowDeadlock}
	if f.Roots != "" {
		if o.Roots, err = formats.ReadGUIDs(f.Roots); err != nil {
			return o, err
		}
	}
	if f.Tables != "" {
		files, err := formats.Load(f.Tables)
		if err != nil {
			return o, err
		}
		if len(files.Unicast) == 0 {
			return o, fmt.Errorf("%s holds no forwarding tables: give the output of dump_lfts, or opensm-lfts.dump", f.Tables)
		}
		o.Tables = map[mad.GUID]fabric.Table{}
		for guid, table := range files.Unicast {
			o.Tables[guid] = table.Table
		}
		for _, owner := range files.Owners {
			o.Owners = append(o.Owners, owner.PortGUID)
		}
	}
	if f.PathSLs != "" {
		if o.PathSLs, err = readPathSLs(f.PathSLs); err != nil {
			return o, err
		}
	}
	_, err = routing.New(o)
	return o, err
}

func readPathSLs(path string) (*events.PathLevels, error) {
	files, err := formats.Load(path)
	if err != nil {
		return nil, err
	}
	dump := files.PathSLs()
	if len(dump) == 0 {
		return nil, fmt.Errorf("%s holds no path SLs: give lines of a GUID, a LID and an SL, as in ibdiagnet.psl", path)
	}
	levels, err := routing.PathLevels(dump)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return levels, nil
}

// writeHostOrder prints each host's port GUID, port number and name.
func writeHostOrder(w io.Writer, f *fabric.Fabric) (err error) {
	if f.MaxLID() == 0 {
		if f, err = lids.Offline(f, 0); err != nil {
			return err
		}
	}
	for _, host := range routing.HostOrder(f) {
		if _, err := fmt.Fprintf(w, "%v\t%d\t%s\n", f.Port(host).GUID, host.Port, f.Node(host.Node).Name); err != nil {
			return err
		}
	}
	return nil
}
