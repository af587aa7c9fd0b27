package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/internal/client"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// askCommands only read, and need no state folder.
type askCommands struct {
	Discover discoverCommand `cmd:"" help:"Map a fabric, by SMPs or from its subnet administrator."`
	Query    queryCommand    `cmd:"" help:"Print records of the subnet administrator."`
	Resolve  resolveCommand  `cmd:"" help:"Find the LID at the end of a directed route."`
	Targets  targetsCommand  `cmd:"" help:"List SRP storage targets."`
}

// keyFile is a key that is named by its file, so that it shows in no list of processes.
type keyFile struct{ mad.Key }

// Decode is called by the parser.
func (k *keyFile) Decode(line *kong.DecodeContext) error {
	var path string
	if err := line.Scan.PopValueInto("file", &path); err != nil {
		return err
	}
	key, err := config.ReadKey(path)
	k.Key = key
	return err
}

// clientFlags are embedded by every command that asks the subnet administrator.
type clientFlags struct {
	portFlags
	Timeout time.Duration `help:"How long to wait for the administrator. Two more tries follow, each twice as long." default:"2s"`
	SAKey   keyFile       `name:"sa-key-file" help:"A file with the SA_Key, for records that only trusted requesters see." placeholder:"FILE"`
}

// withPort opens the port for the length of use.
func (p portFlags) withPort(qp1Only bool, use func(*loop.Loop, transport.Port) error) error {
	l := loop.New(1)
	defer l.Close()
	port, err := p.openFor(l, qp1Only)
	if err != nil {
		return err
	}
	defer port.Close()
	return use(l, port)
}

func (f clientFlags) withClient(use func(*client.Client) error) error {
	if f.Timeout <= 0 || f.Timeout > time.Hour {
		return errors.New("--timeout must be above 0, and at most 1h")
	}
	return f.withPort(true, func(l *loop.Loop, port transport.Port) error {
		return use(client.New(l, port, client.Options{Timeout: f.Timeout, SAKey: f.SAKey.Key}))
	})
}

type discoverCommand struct {
	clientFlags
	formatFlags
	namesFlag
	Via    string  `help:"Ask the devices themselves (smp), or only the subnet administrator (sa)." enum:"smp,sa" default:"smp"`
	Tables bool    `help:"Read the forwarding tables too, for --format opensm."`
	MKey   keyFile `name:"m-key-file" help:"A file with the M_Key, if SMPs need one." placeholder:"FILE"`
}

func (c discoverCommand) Run(e *env) error {
	if c.Tables && c.Format != "opensm" {
		return errors.New("only --format opensm holds forwarding tables: add --format opensm --out DIR")
	}
	if err := c.check(e); err != nil {
		return err
	}
	names, err := formats.ReadNames(c.NodeNameMap)
	if err != nil {
		return err
	}
	m, err := c.discover(e, names)
	if err != nil {
		return err
	}
	if c.Format == "ibnetdiscover" {
		m.Fabric = formats.SeenFrom(m.Fabric, m.Local)
	}
	if err := c.write(e, source{&formats.Model{Fabric: m.Fabric}, &formats.Files{}}); err != nil || len(m.Faults) == 0 {
		return err
	}
	fmt.Fprintln(e.stderr, "weft:", strings.Join(m.Faults, "\nweft: "))
	return errFault
}

func (c discoverCommand) discover(e *env, names map[mad.GUID]string) (m *client.Map, err error) {
	if c.Via == "sa" {
		err = c.withClient(func(sa *client.Client) (err error) {
			if m, err = sa.Map(e.ctx, c.Tables); err != nil {
				return err
			}
			return (&formats.Model{Fabric: m.Fabric}).Rename(names)
		})
		return m, err
	}
	err = c.withPort(false, func(l *loop.Loop, port transport.Port) (err error) {
		m, err = client.Discover(e.ctx, l, port, actors.Config{MKey: c.MKey.Key, SkipTables: !c.Tables, Names: names})
		return err
	})
	return m, err
}

type queryCommand struct {
	clientFlags
	Record  string   `arg:"" help:"The record, such as node, portinfo, link, path or mcmember."`
	Filters []string `arg:"" optional:"" name:"field=value" help:"Fields to match, as the record prints them. A LID may be a directed route." sep:"none"`
}

func (c queryCommand) Run(e *env) error {
	request, err := client.ParseQuery(c.Record, c.Filters)
	if err != nil {
		return err
	}
	return c.withClient(func(sa *client.Client) error {
		records, err := sa.Ask(e.ctx, request)
		for _, r := range records {
			if err := e.print(client.Printed{Record: r}); err != nil {
				return err
			}
		}
		if err == nil && len(records) == 0 {
			fmt.Fprintln(e.stderr, "weft: no record matches")
		}
		return err
	})
}

type resolveCommand struct {
	clientFlags
	Route string `arg:"" help:"A directed route from the local port, such as 0,1,19."`
}

func (c resolveCommand) Run(e *env) error {
	return c.withClient(func(sa *client.Client) error {
		end, err := sa.Resolve(e.ctx, c.Route)
		if err != nil {
			return err
		}
		return e.print(end)
	})
}

type targetsCommand struct {
	clientFlags
	Watch bool          `help:"Keep looking, and print the list again whenever it or the subnet manager changes."`
	Every time.Duration `help:"How often to look, with --watch." default:"10s"`
}

func (c targetsCommand) Run(e *env) error {
	if c.Every <= 0 {
		return errors.New("--every must be above 0")
	}
	return c.withClient(func(sa *client.Client) error {
		if c.Watch {
			return sa.WatchTargets(e.ctx, time.Tick(c.Every), func(targets *client.Targets, err error) error {
				if err != nil {
					_, err = fmt.Fprintf(e.stderr, "weft: %v; still watching\n", err)
					return err
				}
				return e.print(targets)
			})
		}
		targets, err := sa.Targets(e.ctx)
		if err != nil {
			return err
		}
		return e.verdict(targets, targets.Faulty())
	})
}
