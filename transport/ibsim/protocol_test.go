package ibsim

import (
	"reflect"
	"testing"
)

func FuzzFrame(f *testing.F) {
	f.Add([]byte{0, 1, 0, 0, 0, 2, 31: 60, 33: 3})
	f.Fuzz(func(t *testing.T, b []byte) {
		var first, second Frame
		wire := make([]byte, FrameSize)
		if copy(wire, b); first.Decode(b) != (len(b) == FrameSize) || !first.Decode(wire) {
			t.Fatalf("a frame of %d bytes is misjudged", len(b))
		}
		again := make([]byte, FrameSize)
		if first.Encode(again); !second.Decode(again) || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v came back as %+v", first, second)
		}
	})
}
