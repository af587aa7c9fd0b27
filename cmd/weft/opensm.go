package main

import (
	"fmt"

	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/migrate"
	"github.com/weft-fabric/weft/internal/opensm"
	"github.com/weft-fabric/weft/internal/policy"
)

type importCommand struct {
	File     string `arg:"" help:"An opensm.conf, or an opafm.xml."`
	Instance string `help:"The instance in opafm.xml (default: the one that starts)." placeholder:"NAME"`
	GUID2LID string `name:"guid2lid" help:"OpenSM's record of LIDs (default: in /var/cache/opensm, or beside the file)." placeholder:"FILE"`
	Out      string `help:"Write the configuration here, and its keys and cabling plan beside it, instead of printing it." placeholder:"FILE"`
}

func (c importCommand) Run(e *env) error {
	conversion, err := config.Import(c.File, config.Sources{GUIDToLID: c.GUID2LID, Instance: c.Instance})
	if err == nil && c.Out != "" {
		err = conversion.Save(c.Out)
	}
	if err != nil {
		return err
	}
	var result fmt.Stringer = conversion
	if c.Out != "" && !e.json {
		result = written{conversion.Files}
	}
	lost := conversion.Report("", migrate.Unsupported)
	if conversion.Unsaved() {
		lost += "keys and cabling plans are never printed: run this again with --out FILE to have them written\n"
	}
	if err = e.print(result); err != nil || lost == "" {
		return err
	}
	fmt.Fprint(e.stderr, lost)
	return errFault
}

type exportCommand struct {
	stateFlag
	atFlag
	Out string `help:"The folder for the files." required:"" placeholder:"DIR"`
}

func (c exportCommand) Run(e *env) error {
	f, err := c.folder().Fabric(e.ctx, c.At)
	if err != nil {
		return err
	}
	p, err := policy.Recorded(f.Manager.Policy)
	if err != nil {
		return err
	}
	lanes, err := new(formats.Files).Lanes(&formats.Model{Fabric: f})
	if err != nil {
		return err
	}
	files, err := formats.WriteFolder(c.Out, append(opensm.Export(f, p), formats.Dumps(f, lanes)...))
	if err != nil {
		return err
	}
	return e.print(written{files})
}
