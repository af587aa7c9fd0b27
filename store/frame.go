package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/klauspost/compress/zstd"

	"github.com/weft-fabric/weft/events"
)

// version is the format of every record. New kinds and new fields do not change it.
const version = 1

// A frame is closed at either limit, so that one look-up decodes little that it does not want.
const (
	frameEvents = 1024
	frameBytes  = 512 << 10
)

// maxFrame bounds what a frame may expand to.
const maxFrame = 64 << 20

// seal makes a record: the payload, the version, and the CRC-32C of both. Every later format must end the same way.
func seal(payload []byte) []byte {
	payload = append(payload, version)
	return binary.BigEndian.AppendUint32(payload, checksum(payload))
}

func unseal(record []byte) ([]byte, error) {
	end := len(record) - crc32.Size
	if end < 1 || checksum(record[:end]) != binary.BigEndian.Uint32(record[end:]) {
		return nil, errors.New("a checksum does not match")
	}
	if v := record[end-1]; v != version {
		return nil, fmt.Errorf("%w: it has format %d, and this release reads format %d; upgrade Weft", errNewer, v, version)
	}
	return record[:end-1], nil
}

func checksum(b []byte) uint32 { return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)) }

// frame is a record of consecutive events of one epoch. Its payload is a zstd
// stream of CBOR items: a manifest, then each body under its JSON field names.
type frame struct {
	last   uint64 // its key: the sequence number of its last event
	record []byte
}

type manifest struct {
	First events.Position `json:"first"`
	Kinds []events.Kind   `json:"kinds"`
	Which []int           `json:"which"` // each event's index in Kinds
	Nanos []int64         `json:"nanos"` // each event's time since the one before; the first's, since 1970
}

// The codecs are safe to share, and are built when first needed.
var (
	encoding = must(cbor.EncOptions{Sort: cbor.SortCoreDeterministic, Time: cbor.TimeRFC3339NanoUTC}.UserBufferEncMode())

	// Node descriptions need not be UTF-8.
	decoding = must(cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: maxFrame}.DecMode())

	compressor = sync.OnceValue(func() *zstd.Encoder {
		return must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(frameBytes), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false)))
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder { return must(zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxFrame))) })

	buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func borrow() *bytes.Buffer {
	b := buffers.Get().(*bytes.Buffer)
	b.Reset()
	return b
}

// encode packs events into frames.
func encode(batch []events.Event) (frames []frame, err error) {
	for len(batch) > 0 {
		record, n, err := encodeFrame(batch)
		if err != nil {
			return nil, err
		}
		frames, batch = append(frames, frame{batch[n-1].Seq, record}), batch[n:]
	}
	return frames, nil
}

// encodeFrame packs the first n events of batch.
func encodeFrame(batch []events.Event) (record []byte, n int, err error) {
	bodies, plain := borrow(), borrow()
	defer buffers.Put(bodies)
	defer buffers.Put(plain)
	m, which := manifest{First: batch[0].Position}, map[events.Kind]int{}
	next, nanos := m.First, int64(0)
	for _, e := range batch {
		if e.Position != next || n == frameEvents || bodies.Len() >= frameBytes {
			break
		}
		kind := e.Body.Kind()
		if err := encoding.MarshalToBuffer(e.Body, bodies); err != nil {
			return nil, 0, fmt.Errorf("event %d (%s): %w", e.Seq, kind, err)
		}
		if _, ok := which[kind]; !ok {
			which[kind], m.Kinds = len(m.Kinds), append(m.Kinds, kind)
		}
		m.Which, m.Nanos = append(m.Which, which[kind]), append(m.Nanos, e.Time.UnixNano()-nanos)
		n, next.Seq, nanos = n+1, next.Seq+1, e.Time.UnixNano()
	}
	if err := encoding.MarshalToBuffer(m, plain); err != nil {
		return nil, 0, err
	}
	plain.Write(bodies.Bytes())
	bodies.Reset()
	return bytes.Clone(seal(compressor().EncodeAll(plain.Bytes(), bodies.AvailableBuffer()))), n, nil
}

// decode unpacks a frame.
func (f frame) decode() ([]events.Event, error) {
	payload, err := unseal(f.record)
	if err != nil {
		return nil, err
	}
	buffer := borrow()
	defer buffers.Put(buffer)
	plain, err := decompressor().DecodeAll(payload, buffer.AvailableBuffer())
	if err != nil {
		return nil, err
	}
	*buffer = *bytes.NewBuffer(plain) // keep it if it grew
	return decodePlain(plain, f.last)
}

func decodePlain(plain []byte, last uint64) ([]events.Event, error) {
	var m manifest
	plain, err := decoding.UnmarshalFirst(plain, &m)
	if err != nil {
		return nil, err
	}
	if n := len(m.Which); n == 0 || n > frameEvents || n != len(m.Nanos) || m.First.Seq+uint64(n)-1 != last {
		return nil, fmt.Errorf("the frame filed under event %d holds other events", last)
	}
	batch := make([]events.Event, len(m.Which))
	at, nanos := m.First, int64(0)
	for i, which := range m.Which {
		if which < 0 || which >= len(m.Kinds) {
			return nil, fmt.Errorf("event %d has no kind", at.Seq)
		}
		body := events.New(m.Kinds[which])
		if body != nil {
			plain, err = decoding.UnmarshalFirst(plain, body)
		} else {
			body = &events.Unknown{Name: m.Kinds[which]}
			plain, err = decoding.UnmarshalFirst(plain, new(cbor.RawMessage))
		}
		if err != nil {
			return nil, fmt.Errorf("event %d (%s): %w", at.Seq, body.Kind(), err)
		}
		nanos += m.Nanos[i]
		batch[i] = events.Event{Position: at, Time: time.Unix(0, nanos).UTC(), Body: body}
		at.Seq++
	}
	return batch, nil
}
