package logtest

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
)

// Content spells out events, and then the fabric that they lead to, as lines of JSON.
func Content(t testing.TB, all []events.Event, f *fabric.Fabric) (lines []byte) {
	t.Helper()
	for _, body := range f.Checkpoint() {
		all = append(slices.Clip(all), events.Event{Position: f.Position, Time: f.Time, Body: body})
	}
	for _, e := range all {
		line, err := e.MarshalJSON()
		if err != nil {
			t.Fatal(err)
		}
		lines = append(append(lines, line...), '\n')
	}
	return lines
}

// RequireContent holds what is read from a fixture today against what was read when it was made, which
// lies beside it. Every line and every value must still be there, in order. Later releases may have added more.
func RequireContent(t testing.TB, fixture string, got []byte) {
	t.Helper()
	want, err := os.ReadFile(fixture + ".jsonl.zst")
	if err == nil {
		want, err = zstd.DecodeTo(nil, want)
	}
	if err != nil || len(want) == 0 {
		t.Fatalf("the content of %s is not known: %v", fixture, err)
	}
	rest := slices.Collect(bytes.Lines(got))
	for line := range bytes.Lines(want) {
		then := parse(t, line)
		i := slices.IndexFunc(rest, func(now []byte) bool { return includes(parse(t, now), then) })
		if i < 0 {
			t.Fatalf("%s no longer holds\n%sNext come\n%s", fixture, line, rest[:min(len(rest), 1)])
		}
		rest = rest[i+1:]
	}
}

func parse(t testing.TB, line []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(line))
	if decoder.UseNumber(); decoder.Decode(&value) != nil {
		t.Fatalf("%q is not JSON", line)
	}
	return value
}

func includes(now, then any) bool {
	switch then := then.(type) {
	case map[string]any:
		now, ok := now.(map[string]any)
		for name, value := range then {
			ok = ok && includes(now[name], value)
		}
		return ok
	case []any:
		now, ok := now.([]any)
		return ok && slices.EqualFunc(now, then, includes)
	}
	return reflect.DeepEqual(now, then)
}
