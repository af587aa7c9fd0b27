package capture

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	// A batch is handed to the disk at the end of the turn that brings it to batchRecords.
	batchRecords = 1024

	// maxBatches may wait for the disk: about 100 MB.
	maxBatches = 256

	// endRoom is kept free for the last record.
	endRoom = 1024
)

// Why a recording ends by itself.
var (
	errFull     = errors.New("the file reached its size limit")
	errSlowDisk = errors.New("the disk fell behind")
)

// Writer records without ever blocking: a goroutine redacts, encodes, compresses
// and writes. A capture has no gaps. Where it would get one, it ends.
type Writer struct {
	filling *batch
	queue   chan *batch
	spare   chan *batch
	reason  error // set before the queue is closed
	ended   bool

	done    chan struct{}
	written int64 // these two are final once done is closed
	err     error
}

// batch is a run of whole turns.
type batch struct {
	records []Record
	mads    []byte
}

// NewWriter begins a capture of at most limit bytes, and closes out when that ends. The header's fabric must be a snapshot.
func NewWriter(out io.WriteCloser, limit int64, h Header, keys Redactor) *Writer {
	w := &Writer{filling: &batch{}, queue: make(chan *batch, maxBatches), spare: make(chan *batch, 4), done: make(chan struct{})}
	go func() {
		defer close(w.done)
		f := &file{Writer: w, out: out, limit: limit, keys: keys}
		// These options are valid, and nothing else can fail.
		f.packer, _ = zstd.NewWriter(&f.packed,
			zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false))
		w.err = errors.Join(f.run(h), out.Close())
	}()
	return w
}

// Add records a copy of r.
func (w *Writer) Add(r Record) {
	if r.Kind.BeginsTurn() && len(w.filling.records) >= batchRecords {
		w.Flush()
	}
	if b := w.filling; !w.ended {
		b.mads = append(b.mads, r.Packet.MAD...)
		r.Packet.MAD = b.mads[len(b.mads)-len(r.Packet.MAD):]
		b.records = append(b.records, r)
	}
}

// Log records an event.
func (w *Writer) Log(e events.Event) { w.Add(Record{Kind: Logged, Time: e.Time, event: &e}) }

// Flush sends what was added on its way. Call it between turns.
func (w *Writer) Flush() {
	if w.ended || len(w.filling.records) == 0 {
		return
	}
	select {
	case w.queue <- w.filling:
	default:
		w.finish(errSlowDisk)
	}
	select {
	case w.filling = <-w.spare:
	default:
		w.filling = &batch{make([]Record, 0, batchRecords+batchRecords/8), make([]byte, 0, batchRecords*mad.Size)}
	}
}

// Close ends the capture. Call it between turns.
func (w *Writer) Close() {
	if w.Flush(); !w.ended {
		w.finish(nil)
	}
}

func (w *Writer) finish(reason error) {
	w.ended, w.reason = true, reason
	close(w.queue)
}

// Done is closed once the file is.
func (w *Writer) Done() <-chan struct{} { return w.done }

// Wait returns, once the file is closed, its size, and why it ended if Close did not end it. It is for any goroutine.
func (w *Writer) Wait() (size int64, err error) {
	<-w.done
	return w.written, w.err
}

// file is the side of a Writer that may wait.
type file struct {
	*Writer
	out    io.Writer
	limit  int64
	keys   Redactor
	packer *zstd.Encoder

	plain  []byte
	packed bytes.Buffer
}

func (f *file) run(h Header) error {
	if err := f.begin(h); err != nil {
		return err
	}
	end, err := Record{Kind: End, Time: h.Began}, error(nil)
	for b := range f.queue {
		if err = f.write(b); err != nil {
			break
		}
		end.Time = b.records[len(b.records)-1].Time
		clear(b.records)
		select {
		case f.spare <- &batch{b.records[:0], b.mads[:0]}:
		default:
		}
	}
	if err == nil {
		err = f.reason
	} else if !errors.Is(err, errFull) {
		return err
	}
	if err != nil {
		end.Data = []byte(err.Error())
	}
	return errors.Join(err, f.seal(appendRecord(nil, &end)))
}

// seal ends the zstd frame with a block that is stored as it is, because the
// packer may remember a batch that did not fit. A second frame would be
// simpler, but Wireshark 4.0 loses its place between frames.
func (f *file) seal(batch []byte) error {
	const lastRawBlock = 1
	plain := append(lead(batch), batch...)
	head := little.AppendUint32(nil, uint32(len(plain))<<3|lastRawBlock)
	return f.put(append(head[:3], plain...))
}

func (f *file) begin(h Header) error {
	h.Version = version
	text, err := json.Marshal(h)
	if err != nil {
		return err
	}
	model, err := EncodeFabric(h.Fabric)
	if err != nil {
		return fmt.Errorf("writing the checkpoint: %w", err)
	}
	// Packed by itself, the preamble shows what the file is, whatever becomes of the rest.
	if err := f.emit(preamble()); err != nil {
		return err
	}
	b := appendRecord(nil, &Record{Kind: header, Time: h.Began, Data: text})
	b = appendRecord(b, &Record{Kind: checkpoint, Time: h.Began, Data: model})
	return f.emit(lead(b), b)
}

func (f *file) write(b *batch) (err error) {
	f.plain = f.plain[:0]
	for i := range b.records {
		r := &b.records[i]
		if f.keys.redact(r.Packet.MAD); r.event != nil {
			if r.Data, err = EncodeEvent(*r.event); err != nil {
				return err
			}
		}
		f.plain = appendRecord(f.plain, r)
	}
	if len(f.plain) > maxBatch {
		return errFull
	}
	return f.emit(lead(f.plain), f.plain)
}

// emit compresses and writes all of the parts, or none.
func (f *file) emit(parts ...[]byte) error {
	f.packed.Reset()
	for _, part := range parts {
		_, _ = f.packer.Write(part) // Flush tells of any failure
	}
	if err := f.packer.Flush(); err != nil {
		return err
	}
	if f.written+int64(f.packed.Len())+endRoom > f.limit {
		return errFull
	}
	return f.put(f.packed.Bytes())
}

func (f *file) put(b []byte) error {
	n, err := f.out.Write(b)
	f.written += int64(n)
	return err
}
