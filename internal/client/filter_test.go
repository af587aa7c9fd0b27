package client

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/transport/mad"
)

func TestBadQueries(t *testing.T) {
	for text, want := range map[string]string{
		"nodes":                    "use one of ClassPortInfo",
		"notice":                   "no record called",
		"node lid":                 "write FIELD=VALUE",
		"node colour=red":          "use one of LID, ",
		"classportinfo lid=1":      "does not name one field",
		"node lid=1 LID=2":         "given twice",
		"node lid=65536":           "too large",
		"node lid=-1":              "not one of its values",
		"node lid=1,2":             "not a directed route",
		"path sl=16":               "too large",
		"path rate=3":              "not one of its values",
		"path mtu=3":               "not one of its values",
		"path reversible=maybe":    "neither true nor false",
		"path dgid=7":              "not a GID",
		"portinfo m_key=0x77":      "secret",
		"service key=0x77":         "secret",
		"lft ports=1":              "no filter",
		"node description=" + long: "longer than 64",
	} {
		words := strings.Fields(text)
		_, err := ParseQuery(words[0], words[1:])
		if wantError(t, err, want); err != nil && strings.Contains(err.Error(), "77") {
			t.Errorf("%v quotes a key", err)
		}
	}
}

var long = strings.Repeat("x", 65)

func TestWhatIsPrintedCanBeAskedFor(t *testing.T) {
	for _, name := range recordNames() {
		for _, pattern := range []byte{0x41, 0x52, 0x33} {
			r := must(ParseQuery(name, nil)).query.Template
			mad.DecodeRecord(bytes.Repeat([]byte{pattern}, mad.SADataSize), r)
			for i, f := range fields(r) {
				if _, secret := reflect.TypeAssert[mad.Key](f.Value); secret || !f.Value.CanUint() && f.Value.Kind() != reflect.Bool {
					continue
				}
				asked, err := ParseQuery(name, []string{f.Name + "=" + text(f)})
				if err != nil || !fields(asked.query.Template)[i].Value.Equal(f.Value) || !asked.query.Mask.Has(f.Mask) {
					t.Errorf("%s %s=%s is not read back: %v", name, f.Name, text(f), err)
				}
			}
		}
	}
}

func FuzzParseQuery(f *testing.F) {
	f.Add("path", "mtu=2048", "rate.selector=best")
	f.Add("multipath", "sgids=fe80::1,::2", "p_key=0xffff")
	f.Add("node", "lid=0,1", "description=\x1b[2J")
	f.Fuzz(func(t *testing.T, record, first, second string) {
		if r, err := ParseQuery(record, []string{first, second}); err == nil {
			if printed := (Printed{r.query.Template}).String(); r.query.Mask == 0 || strings.Contains(printed, "\x1b") {
				t.Errorf("mask %#x for %q", r.query.Mask, printed)
			}
		}
	})
}

func FuzzParseRoute(f *testing.F) {
	f.Add("0, 1,19")
	f.Fuzz(func(t *testing.T, text string) {
		if path, err := parseRoute(text); err == nil {
			if again, err := parseRoute(path.String()); err != nil || again != path {
				t.Errorf("%v came back as %v: %v", path, again, err)
			}
		}
	})
}
