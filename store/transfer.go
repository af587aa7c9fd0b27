package store

import (
	"fmt"
	"io"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
)

// pack turns a fabric into the frames of a snapshot.
func pack(f *fabric.Fabric) ([]frame, error) {
	bodies := f.Checkpoint()
	batch := make([]events.Event, len(bodies))
	for i, body := range bodies {
		batch[i] = events.Event{Position: events.Position{Seq: uint64(i + 1)}, Time: f.Time, Body: body}
	}
	return encode(batch)
}

// parcel is a snapshot on its way to another process.
type parcel struct {
	Summary summary  `json:"summary"`
	Keys    []uint64 `json:"keys"`
	Records [][]byte `json:"records"`
}

// WriteFabric writes a fabric in the form of a snapshot, which is far smaller and quicker than JSON.
func WriteFabric(w io.Writer, f *fabric.Fabric) error {
	frames, err := pack(f)
	if err != nil {
		return err
	}
	p := parcel{Summary: summary{Position: f.Position, Time: f.Time}}
	for _, fr := range frames {
		p.Keys, p.Records = append(p.Keys, fr.last), append(p.Records, fr.record)
	}
	return encoding.NewEncoder(w).Encode(p)
}

// ReadFabric reads what WriteFabric wrote.
func ReadFabric(r io.Reader) (*fabric.Fabric, error) {
	var p parcel
	if err := decoding.NewDecoder(r).Decode(&p); err != nil {
		return nil, err
	}
	f := fabric.New()
	for i := range min(len(p.Keys), len(p.Records)) {
		batch, err := frame{p.Keys[i], p.Records[i]}.decode()
		if err != nil {
			return nil, err
		}
		for _, e := range batch {
			if err := f.Add(e.Body); err != nil {
				return nil, err
			}
		}
	}
	f.Position, f.Time = p.Summary.Position, p.Summary.Time
	return f, nil
}

// lone is an event outside a frame.
type lone[Data any] struct {
	Position events.Position `json:"position"`
	Nanos    int64           `json:"nanos"`
	Kind     events.Kind     `json:"kind"`
	Data     Data            `json:"data"`
}

// EncodeEvent writes one event as CBOR. Equal events give equal bytes.
func EncodeEvent(e events.Event) ([]byte, error) {
	return encoding.Marshal(lone[events.Body]{e.Position, e.Time.UnixNano(), e.Body.Kind(), e.Body})
}

// DecodeEvent reads what EncodeEvent wrote.
func DecodeEvent(data []byte) (events.Event, error) {
	var l lone[cbor.RawMessage]
	if err := decoding.Unmarshal(data, &l); err != nil {
		return events.Event{}, err
	}
	e := events.Event{Position: l.Position, Time: time.Unix(0, l.Nanos).UTC(), Body: events.New(l.Kind)}
	if e.Body == nil {
		e.Body = &events.Unknown{Name: l.Kind}
	} else if err := decoding.Unmarshal(l.Data, e.Body); err != nil {
		return events.Event{}, fmt.Errorf("event %d (%s): %w", e.Seq, l.Kind, err)
	}
	return e, nil
}
