package main

import (
	"cmp"
	"errors"

	"github.com/alecthomas/kong"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/daemon"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/store"
)

type policyCommands struct {
	Plan   planCommand   `cmd:"" help:"Check a configuration, and show what it would change."`
	Apply  applyCommand  `cmd:"" help:"Put a configuration in force, whole or not at all."`
	Lanes  lanesCommand  `cmd:"" help:"Show the partition, SL and VLs that two hosts really get."`
	Cables cablesCommand `cmd:"" help:"Show the vendor, part and serial number of cables."`
	Import importCommand `cmd:"" help:"Convert OpenSM's or opa-fm's configuration to Weft's."`
	Export exportCommand `cmd:"" help:"Write the LIDs, partitions and routes as files for OpenSM."`
}

type planCommand struct {
	stateFlag
	configFlags
}

func (c planCommand) Run(e *env, line *kong.Context) (err error) {
	f := fabric.New() // without a state folder, the files are only checked
	if store.Exists(c.State) {
		if f, err = c.folder().Fabric(e.ctx, history.Moment{}); err != nil {
			return err
		}
	}
	old, err := config.Recorded(f.Manager.Policy)
	if err != nil {
		return err
	}
	files := c.files().Over(old.Files)
	if files == (config.Files{}) {
		return errors.New("there is no configuration to plan: give --config FILE or --partitions FILE")
	}
	next, err := loadConfig(files, line)
	if err == nil {
		next, err = next.WithTenants(old.Policy.Tenants)
	}
	if err != nil {
		return err
	}
	run, err := settle(next, line)
	if err != nil {
		return err
	}
	engine, err := run.engine()
	if err != nil {
		return err
	}
	changes, err := next.Policy.Preview(old.Policy, f, engine)
	if err != nil {
		return err
	}
	ring, err := config.KeyStore(c.State).Load()
	if err != nil {
		return err
	}
	_, renewed := ring.With(next.Secrets)
	changes.Sections, changes.Restart = append(changes.Sections, renewed...), next.NeedRestart(old.Sections)
	changes.Sections = append(changes.Sections, next.RuleChanges(old.Sections)...)
	if f.Manager.Started == nil && !e.json {
		return e.print(words("the configuration is sound; " + c.State + " has no fabric to compare it with"))
	}
	return errors.Join(e.print(changes), next.Discards(old.Policy))
}

// words is a result that has no other form.
type words string

func (w words) String() string { return string(w) }

type applyCommand struct {
	stateFlag
	configFlags
	Reason            string `help:"Why, for the log." placeholder:"TEXT"`
	DiscardPartitions bool   `help:"Go ahead even if the new configuration has no partitions, and the old one has."`
}

func (c applyCommand) Run(e *env) error {
	changes, err := daemon.Apply.Call(e.ctx, c.folder(), daemon.ApplyRequest{Files: c.files(), Reason: c.Reason, DiscardPartitions: c.DiscardPartitions})
	if err != nil {
		return err
	}
	return e.print(changes)
}

type lanesCommand struct {
	stateFlag
	From    string      `arg:"" help:"A host: its name, GUID or LID."`
	To      string      `arg:"" help:"Another."`
	PKey    policy.PKey `name:"pkey" help:"The partition, if they share several." placeholder:"0xNNNN"`
	Service uint64      `help:"The service ID that the application asks with." placeholder:"ID"`
}

func (c lanesCommand) Run(e *env) error {
	level, err := daemon.Level.Call(e.ctx, c.folder(), actors.LevelRequest{From: c.From, To: c.To, PKey: c.PKey, Service: c.Service})
	if err != nil {
		return err
	}
	return e.verdict(level, level.Denied != "")
}

type cablesCommand struct {
	stateFlag
	Target string `arg:"" help:"A switch, one of its ports, or a host."`
}

func (c cablesCommand) Run(e *env) error {
	cables, err := daemon.Cables.Call(e.ctx, c.folder(), c.Target)
	for _, cable := range cables {
		err = cmp.Or(err, e.print(cable))
	}
	return err
}
