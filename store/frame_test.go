package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/sample"
)

func everyKind() (batch []events.Event) {
	for i, kind := range events.Kinds() {
		for _, body := range []events.Body{events.New(kind), sample.Fill(events.New(kind))} {
			at := events.Position{Log: "log", Epoch: uint32(i / 10), Seq: uint64(len(batch) + 1)}
			batch = append(batch, events.Event{Position: at, Time: sample.Noon().Add(time.Duration(i%3) * time.Hour), Body: body})
		}
	}
	return batch
}

func TestEveryKindSurvivesAFrame(t *testing.T) {
	sent := everyKind()
	sent[0].Body = &events.RoutesFailed{Error: "not UTF-8: \xff"}
	var got []events.Event
	for _, f := range must(encode(sent)) {
		got = append(got, must(f.decode())...)
	}
	for i := range sent {
		if !reflect.DeepEqual(got[i], sent[i]) {
			t.Errorf("%#v came back as %#v", sent[i].Body, got[i].Body)
		}
	}
}

// later is an event as a later release might write it.
type later struct {
	kind  events.Kind
	Error string           `json:"error"`
	Extra map[string][]int `json:"extra"`
}

func (l later) Kind() events.Kind { return l.kind }
func (l later) String() string    { return l.Error }

func TestWhatLaterReleasesWrite(t *testing.T) {
	extra := map[string][]int{"a": {1}}
	f := must(encode([]events.Event{
		{Position: events.Position{Seq: 1}, Body: later{"link.teleported", "", extra}},
		{Position: events.Position{Seq: 2}, Body: later{"routes.failed", "why", extra}},
	}))[0]
	got := must(f.decode())
	if _, err := got[0].MarshalJSON(); err != nil || got[0].Body.Kind() != "link.teleported" || got[1].Body.(*events.RoutesFailed).Error != "why" {
		t.Errorf("read %+v, %v", got, err)
	}
	record := append(must(unseal(f.record)), version+1)
	f.record = binary.BigEndian.AppendUint32(record, checksum(record))
	if _, err := f.decode(); !errors.Is(err, errNewer) {
		t.Errorf("a later format gives %v", err)
	}
}

func FuzzFrame(f *testing.F) {
	for _, fr := range must(encode(everyKind())) {
		f.Add(must(decompressor().DecodeAll(must(unseal(fr.record)), nil)), fr.last)
	}
	f.Fuzz(func(t *testing.T, plain []byte, last uint64) {
		if batch, err := decodePlain(plain, last); err == nil && batch[len(batch)-1].Seq != last {
			t.Errorf("the frame of event %d ends at %d", last, batch[len(batch)-1].Seq)
		}
	})
}

func FuzzCarve(f *testing.F) {
	path, batch := fileIn(f.TempDir(), 0, eventsSuffix), everyKind()
	if err := path.write(must(encode(batch)), endOf(batch)); err != nil {
		f.Fatal(err)
	}
	f.Add(bytes.TrimRight(must(os.ReadFile(path.path)), "\x00"))
	f.Fuzz(func(t *testing.T, content []byte) {
		for _, fr := range carve(content) {
			if _, err := fr.decode(); err != nil {
				t.Error(err)
			}
		}
	})
}
