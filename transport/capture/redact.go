package capture

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport/mad"
)

// Redactor replaces keys by stand-ins: equal keys by equal ones, so that a
// replay accepts and refuses the same requests. Its salt is never stored, so a
// stand-in tells nothing of its key. The keys 0 and 1, which are public, stay.
type Redactor struct{ salt [32]byte }

// NewRedactor returns the Redactor for one capture.
func NewRedactor() (r Redactor) {
	rand.Read(r.salt[:])
	return r
}

// Key returns a key's stand-in, as a GUID because a Key refuses to be written.
func (r *Redactor) Key(key mad.Key) mad.GUID {
	b := big.AppendUint64(nil, uint64(key))
	r.replace(b)
	return mad.GUID(big.Uint64(b))
}

func (r *Redactor) replace(key []byte) {
	if rest := bytes.TrimLeft(key, "\x00"); len(rest) == 0 || len(rest) == 1 && rest[0] == 1 {
		return
	}
	sum := hmac.New(sha256.New, r.salt[:])
	sum.Write(key)
	copy(key, sum.Sum([]byte("KEY")))
}

func (r *Redactor) redact(packet []byte) {
	for key := range mad.Secrets(packet) {
		r.replace(key)
	}
}

// EncodeEvent gives the Data of an event's record.
func EncodeEvent(e events.Event) ([]byte, error) {
	e.Body = withoutDigest(e.Body)
	return store.EncodeEvent(e)
}

// EncodeFabric gives the Data of a checkpoint.
func EncodeFabric(f *fabric.Fabric) (_ []byte, err error) {
	bare := fabric.New()
	for _, body := range f.Checkpoint() {
		err = errors.Join(err, bare.Add(withoutDigest(body)))
	}
	bare.Position, bare.Time = f.Position, f.Time
	var model bytes.Buffer
	err = errors.Join(err, store.WriteFabric(&model, bare))
	return model.Bytes(), err
}

// withoutDigest drops what would let a guess at a ServiceKey be tested.
func withoutDigest(body events.Body) events.Body {
	if s, ok := body.(*events.ServiceRegistered); ok && len(s.KeyDigest) > 0 {
		bare := *s
		bare.KeyDigest = make([]byte, len(s.KeyDigest))
		return &bare
	}
	return body
}
