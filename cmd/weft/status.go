package main

type statusCommand struct{ stateFlag }

func (c statusCommand) Run(e *env) error {
	status, err := c.folder().Status(e.ctx)
	if err != nil {
		return err
	}
	if err := e.print(status); err != nil || len(status.Faults) == 0 {
		return err
	}
	return errFault
}
