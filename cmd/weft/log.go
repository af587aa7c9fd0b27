package main

import (
	"io"

	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/store"
)

type logCommand struct {
	Verify  logVerifyCommand  `cmd:"" help:"Check every checksum, and replay all history."`
	Backup  logBackupCommand  `cmd:"" help:"Copy the log to a file, even while its manager runs."`
	Restore logRestoreCommand `cmd:"" help:"Make a backup the log of a state folder that has none."`
	Repair  logRepairCommand  `cmd:"" help:"Set damaged files aside, and keep what can be read of them."`
	Export  logExportCommand  `cmd:"" help:"Print, as lines of JSON, the fabric at the start of a period and every event in it."`
}

type logVerifyCommand struct{ stateFlag }

func (c logVerifyCommand) Run(e *env) error {
	report, err := c.folder().Verify(e.ctx)
	if err != nil {
		return err
	}
	return e.verdict(report, !report.Sound())
}

type logBackupCommand struct {
	stateFlag
	File string `arg:"" help:"The file to make, such as weft-log.tar.gz."`
}

func (c logBackupCommand) Run(e *env) error {
	report, err := store.SaveBackup(c.File, func(w io.Writer) error { return c.folder().Backup(e.ctx, w) })
	if err != nil {
		return err
	}
	return e.print(report)
}

type logRestoreCommand struct {
	stateFlag
	File string `arg:"" help:"A file that 'weft log backup' made."`
}

func (c logRestoreCommand) Run(e *env) error {
	report, err := store.Restore(c.State, c.File)
	if err != nil {
		return err
	}
	return e.print(report)
}

type logRepairCommand struct{ stateFlag }

func (c logRepairCommand) Run(e *env) error {
	repaired, err := store.Repair(c.State)
	if err != nil {
		return err
	}
	return e.print(repaired)
}

type logExportCommand struct {
	stateFlag
	Since history.Moment `help:"Start with the fabric at this sequence number or time; by default, the earliest known." placeholder:"SEQ|TIME"`
	Until history.Moment `help:"End at this sequence number or time." placeholder:"SEQ|TIME"`
}

func (c logExportCommand) Run(e *env) error {
	e.json = true
	return printEvents(e, c.folder().Export(e.ctx, c.Since, c.Until), false)
}
