package config

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestOPAFMConversionLoads(t *testing.T) {
	const sample = "../opafm/testdata/opafm.xml"
	c, err := Import(sample, Sources{})
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "weft.yaml")
	if !c.Unsaved() || strings.Contains(c.String(), "5ec2e7") || c.Save(filepath.Join(filepath.Dir(path), "m_key")) == nil {
		t.Error("the M_Key is not kept apart")
	}
	if err := c.Save(path); err != nil {
		t.Fatal(err)
	}
	loaded, err := Load(Files{Config: path})
	if err != nil {
		t.Fatal(err)
	}
	if p := loaded.Policy; *loaded.Secrets.MKey != 0x5ec2e7 || len(p.Cabling.Cables) != 2 || len(p.Partitions) != 3 || p.QoS.Preemption[1] != 9 || loaded.Flags["adaptive"] != "true" {
		t.Errorf("it loads as %+v", loaded)
	}
	if _, err := Import(sample, Sources{GUIDToLID: "guid2lid"}); err == nil {
		t.Error("a guid2lid is passed over")
	}
}
