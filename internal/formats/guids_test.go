package formats_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/transport/mad"
)

func TestReadGUIDs(t *testing.T) {
	guids, err := formats.ReadGUIDs(testenv.File(t, "roots", "\ufeff$ cat roots\r\n\r\n 0X0002C9030000ABCD # spine\r\n# none\r\n0002c90300000002\r\n"))
	if !slices.Equal(guids, []mad.GUID{0x0002c9030000abcd, 0x0002c90300000002}) || err != nil {
		t.Errorf("%v, %v", guids, err)
	}
	for text, want := range map[string]string{"# none\n": "no GUID", "0x1\n0xspine\n": "line 2", "0x1\nspine\n": "line 2"} {
		if _, err := formats.ReadGUIDs(testenv.File(t, "roots", text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func FuzzReadGUIDs(f *testing.F) {
	f.Add("# tops\r\n0x0002c90300001234 spine\n0002c90300001235\n")
	f.Fuzz(func(t *testing.T, text string) {
		if guids, err := formats.ReadGUIDs(testenv.File(t, "roots", text)); err == nil && len(guids) == 0 {
			t.Error("a file of no GUID passes")
		}
	})
}
