package capture

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"

	"github.com/weft-fabric/weft/store"
)

// maxBatch bounds, in bytes, all that a manager does in one turn.
const maxBatch = 512 << 20

var (
	// ErrCutShort reports a capture without an End, as a crash leaves one.
	ErrCutShort = errors.New("the recording is cut short")

	errNotCapture = errors.New("not a recording: `weft run --record` and `weft record start` make those")
)

// Reader reads a capture from start to end.
type Reader struct {
	Header
	file     *os.File
	unpacker *zstd.Decoder

	batch, previous bytes.Buffer
	unread          []byte // of the batch
	record          Record
}

// Open reads a capture's header.
func Open(path string) (*Reader, error) {
	r, err := open(path)
	if err != nil {
		return nil, err
	}
	if err := r.begin(); err != nil {
		r.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

// Is reports whether path is a regular file that begins as a capture does.
func Is(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	r, err := open(path)
	if err != nil {
		return false
	}
	defer r.Close()
	return r.recognise()
}

func open(path string) (*Reader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	// These options are valid, and nothing else can fail.
	unpacker, _ := zstd.NewReader(bufio.NewReader(file), zstd.WithDecoderMaxWindow(64<<20))
	return &Reader{file: file, unpacker: unpacker}, nil
}

// Close releases the file.
func (r *Reader) Close() {
	r.unpacker.Close()
	_ = r.file.Close()
}

func (r *Reader) recognise() bool {
	want := preamble()
	got := make([]byte, len(want))
	_, err := io.ReadFull(r.unpacker, got)
	return err == nil && bytes.Equal(got, want)
}

func (r *Reader) begin() error {
	if !r.recognise() {
		return errNotCapture
	}
	first, err := r.expect(header)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(first.Data, &r.Header); r.Version > version {
		return fmt.Errorf("it has format %d, and this release reads format %d: upgrade Weft", r.Version, version)
	} else if err != nil {
		return damaged(err)
	}
	second, err := r.expect(checkpoint)
	if err != nil {
		return err
	}
	if r.Fabric, err = store.ReadFabric(bytes.NewReader(second.Data)); err != nil {
		return damaged(err)
	}
	return nil
}

func (r *Reader) expect(kind Kind) (*Record, error) {
	record, err := r.Next()
	if err == nil && record.Kind != kind {
		err = damaged(errBlock)
	}
	return record, err
}

func damaged(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrCutShort
	}
	return fmt.Errorf("the recording is damaged: %w", err)
}

// Next returns the next record, the last being an End. The record is valid until
// the next call, and its Data and MAD until its turn has been read.
func (r *Reader) Next() (_ *Record, err error) {
	for len(r.unread) == 0 && err == nil {
		err = r.readBatch()
	}
	if err == nil {
		r.unread, err = cutRecord(r.unread, &r.record)
	}
	if err != nil {
		return nil, damaged(err)
	}
	return &r.record, nil
}

func (r *Reader) readBatch() error {
	head := make([]byte, batchHead)
	if _, err := io.ReadFull(r.unpacker, head); err != nil {
		return err
	}
	body, _, err := cutBlock(head, batchBlock)
	if err != nil || len(body) < 4 || little.Uint32(body) > maxBatch {
		return errBlock
	}
	r.batch, r.previous = r.previous, r.batch
	r.batch.Reset()
	if _, err := io.CopyN(&r.batch, r.unpacker, int64(little.Uint32(body))); err != nil {
		return err
	}
	if !bytes.Equal(head, lead(r.batch.Bytes())) {
		return errors.New("a checksum does not match")
	}
	r.unread = r.batch.Bytes()
	return nil
}
