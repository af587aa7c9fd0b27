package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// load reads the first text as the configuration, beside files given as names and texts.
func load(t testing.TB, text string, others ...string) (*Config, error) {
	t.Helper()
	dir := t.TempDir()
	for others = append(others, "weft.yaml", text); len(others) > 0; others = others[2:] {
		if err := os.WriteFile(filepath.Join(dir, others[0]), []byte(others[1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(Files{Config: filepath.Join(dir, "weft.yaml")})
}

const everything = `
lmc: 2
nats-url: nats://user:hunter2@localhost
groups:
  compute: {names: ["node[01-16]", "leaf1:[3-6]"], nodes: 0x10}
  both: {members: [compute, 0x20-0x2f]}
partitions:
  - {name: a, pkey: 0x8010, members: [both=full, 0x30=limited], ipoib: {mtu: 4096, rate: 2.5}, sl: 1}
  - {name: b, pkey: 17, ipoib: true, secured: false, multicast: {mgid: "ff12::1", scopes: [2, 5]}}
enforce: in
max-vls: 4
qos:
  high: ["0:4", "1:255"]
  adapters: {high-limit: 6}
  rules: [{from: compute, services: 0x10-0x20, sl: 3}]
keys: {m-key-file: mkey, protection: 2}
links: {hosts: 4x HDR, action: quarantine}
cabling: {plan: plan.csv}
lids: {0x30: 7}
`

func TestTheRecordHoldsAllButSecrets(t *testing.T) {
	files := []string{"mkey", "0x5ec2e75ec2e7\n", "plan.csv", "StartDevice,StartPort,EndDevice,EndPort,EndLID\nleaf1,1,node01,1,9\n"}
	c, err := load(t, everything, files...)
	if err != nil {
		t.Fatal(err)
	}
	if *c.Secrets.MKey != 0x5ec2e75ec2e7 || c.Policy.Cabling.Cables[0].LID != 9 || c.Policy.Partitions[0].PKey != 0x10 {
		t.Errorf("read %+v", c.Policy.Spec)
	}
	e := c.Record()
	if text := e.Policy + e.Settings; strings.Contains(text, "hunter2") || strings.Contains(text, "5ec2e7") {
		t.Errorf("a secret is in %s", text)
	}
	back, err := Recorded(e)
	if err != nil || *back.Record() != *e || !reflect.DeepEqual(back.Policy.Partitions, c.Policy.Partitions) || back.Flags["lmc"] != "2" {
		t.Errorf("it came back as %+v (%v)", back, err)
	}
	saved, err := load(t, "\ufeff# banner\r\n---\r\n"+strings.ReplaceAll(everything, "\n", " \r\n"), files...)
	if err != nil || saved.Record().Policy != e.Policy {
		t.Errorf("as Windows saves it: %v", err)
	}
}

func TestErrorsGiveLineValueAndRemedy(t *testing.T) {
	const partition = "partitions:\n- name: a\n  pkey: 1\n"
	for text, want := range map[string]string{
		"# nothing yet\n":                     "is empty",
		"lmc: 1\npartitions:\n":               "line 2: partitions has no value",
		"lmc: 1\nlmc: 2\n":                    "line 2: lmc is also given on line 1",
		"lmc: 1\n---\nlmc: 2\n":               "more than one",
		"partitions: [{name: a, pkey: 1":      "check the indentation",
		"qos: {rule: []}":                     `line 1: qos has no "rule": it takes adapters,`,
		"partitions: {name: a, pkey: 0010}":   `"0010" is not a P_Key`,
		"qos: {sl2vl: [0, 1]}":                "list 16 lanes",
		"qos: {rules: [{sl: 16}]}":            "sl is 16: it must be from 0 to 15",
		"links: {hosts: 4}":                   `"4" is neither a width nor a speed`,
		"keys: {m-key-file: gone}":            "line 1: open ",
		"lids: {0x1: 5, 0x2: 5}":              "LID 5 is pinned for both",
		"groups: {all: {}}":                   `already a group called "all"`,
		"groups: {g: {names: 'n[2-1]'}}":      "runs backwards",
		"groups: &a {g: {members: *a}}":       "members takes one value",
		partition + "  members: [0xZZ=full]":  `line 4: members: "0xZZ" is neither`,
		partition + "  members: [all]":        "end it with =full",
		partition + "  members: [nope=full]":  `line 4: there is no group "nope"`,
		partition + "  ipoib: {mtu: 9}":       "mtu is 9: it must be 256",
		partition + "  ipoib: {rate: 3}":      `"3" is not a rate`,
		partition + "- {name: b, pkey: 1}":    `line 4: partitions "a" and "b" both`,
		partition + "- {name: b}":             "line 4: partitions: a partition needs a name and a pkey",
		partition + "partitions-file: p.conf": "line 4: both partitions and partitions-file",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, and not %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everything)
	f.Fuzz(func(_ *testing.T, text string) {
		_ = (&Config{lines: map[string]int{}}).parse(text, &document{})
	})
}
