package main

import (
	"errors"

	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/internal/rules"
)

type rulesCommand struct {
	Test rulesTestCommand `cmd:"" help:"Say when rules would have fired in the past. Nothing is done."`
}

type rulesTestCommand struct {
	stateFlag
	Config string         `help:"Try the rules in this configuration, instead of those in force." placeholder:"FILE"`
	Since  history.Moment `help:"Start at a sequence number, or a time like \"7d ago\"." placeholder:"SEQ|TIME"`
	Until  history.Moment `help:"End at a sequence number or a time." placeholder:"SEQ|TIME"`
}

func (c rulesTestCommand) Run(e *env) error {
	given, err := c.load(e)
	if err != nil {
		return err
	}
	if len(given.Rules) == 0 {
		return errors.New("there are no rules to try: pass --config with a file that has some")
	}
	matcher, err := rules.NewMatcher(given.Rules, given.Policy, func(seq uint64) (*fabric.Fabric, error) {
		return c.folder().Fabric(e.ctx, history.AtSeq(seq))
	})
	if err != nil {
		return err
	}
	trial := &rules.Trial{}
	if err := printEvents(e, trial.Try(matcher, c.folder().Events(e.ctx, history.Query{Since: c.Since, Until: c.Until})), false); err != nil {
		return err
	}
	return e.print(trial)
}

func (c rulesTestCommand) load(e *env) (*config.Config, error) {
	if c.Config != "" {
		return config.Load(config.Files{Config: c.Config})
	}
	f, err := c.folder().Fabric(e.ctx, history.Moment{})
	if err != nil {
		return nil, err
	}
	return config.Recorded(f.Manager.Policy)
}
