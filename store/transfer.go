package store

import (
	"io"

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
