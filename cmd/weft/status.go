package main

type statusCommand struct{ stateFlag }

func (c statusCommand) Run(e *env) error {
	status, err := c.folder().Status(e.ctx)
	if err != nil {
		return err
	}
	return e.verdict(status, len(status.Faults) > 0)
}
