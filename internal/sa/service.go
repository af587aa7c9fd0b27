package sa

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/binary"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

const saltSize = 8

// digest is all that is kept of a ServiceKey. No key has no digest.
func digest(salt []byte, key mad.ServiceKey) []byte {
	if key == (mad.ServiceKey{}) {
		return nil
	}
	sum := sha256.Sum256(slices.Concat(salt, key[:]))
	return slices.Concat(salt, sum[:])
}

func hasKey(s *events.ServiceRegistered, key mad.ServiceKey) bool {
	return subtle.ConstantTimeCompare(s.KeyDigest, digest(s.KeyDigest[:min(len(s.KeyDigest), saltSize)], key)) == 1
}

func (q *Query) emitService(s *events.ServiceRegistered) {
	var r mad.ServiceRecord
	mad.DecodeRecord(s.Record, &r)
	q.emit(&r)
}

func (q *Query) services() {
	want := template[mad.ServiceRecord](q)
	q.match(mad.ServiceKeyed)
	if !q.mayScan() {
		return
	}
	for _, s := range q.f.AllServices() {
		end := q.f.ByPortGUID(s.PortGUID)
		if end.Valid() && q.sees(q.f.Port(end)) && (s.PKey.Partition() == 0 || q.within(s.PKey)) &&
			(!q.has(mad.ServiceKeyed) || hasKey(s, want.Key)) {
			q.emitService(s)
		}
	}
}

// serviceRequest finds the port that a service belongs to, and what is registered under its identity.
// A service at a multicast address belongs to the requester.
func (q *Query) serviceRequest(r *mad.ServiceRecord) (s events.Service, old *events.ServiceRegistered) {
	end := q.end
	if !r.GID.IsMulticast() {
		end = q.f.ByAnyGUID(r.GID.GUID()) // clients give all sorts of prefix
	}
	if !end.Valid() || !q.controls(end) {
		q.fail(mad.StatusDenied)
		return s, nil
	}
	if r.PKey.Partition() != 0 && !belongs(q.f.Port(end).PKeys, r.PKey) {
		q.fail(mad.StatusRequestInvalid)
	}
	s = events.Service{Client: q.client(end), Name: r.Name.String()}
	s.ServiceID = events.ServiceID{ID: mad.GUID(r.ID), GID: r.GID, PKey: r.PKey}
	for _, other := range q.f.Services(s.PortGUID) {
		if other.ServiceID == s.ServiceID {
			return s, other
		}
	}
	return s, nil
}

func (q *Query) register() {
	r := template[mad.ServiceRecord](q)
	if !q.has(mad.ServiceID | mad.ServiceGID) {
		q.fail(mad.StatusInsufficientComponents)
	}
	key := given(q.header.Mask, mad.ServiceKeyed, r.Key)
	r.Key, r.PKey = mad.ServiceKey{}, given(q.header.Mask, mad.ServicePKey, r.PKey)
	service, old := q.serviceRequest(&r)
	switch {
	case old == nil && len(q.f.Services(service.PortGUID)) >= q.options.MaxServices:
		q.fail(mad.StatusNoResources)
	case old != nil && len(old.KeyDigest) > 0 && !hasKey(old, key):
		q.fail(mad.StatusDenied)
	}
	if q.status != mad.StatusOK {
		return
	}
	manager := q.admin.manager
	salt := binary.BigEndian.AppendUint64(nil, manager.Rand().Uint64())
	s := &events.ServiceRegistered{Service: service, Record: make([]byte, q.typ.Size), KeyDigest: digest(salt, key)}
	if !q.has(mad.ServiceLease) {
		r.Lease = mad.IndefiniteLease
	} else if r.Lease != mad.IndefiniteLease {
		s.Expires = manager.Now().Add(time.Duration(r.Lease) * time.Second).UTC()
	}
	mad.EncodeRecord(s.Record, &r)
	if old == nil || !s.Expires.IsZero() || !bytes.Equal(old.Record, s.Record) || !hasKey(old, key) {
		q.record(s)
	}
	q.emit(&r)
}

// deregister goes by the record's identity whatever the mask says, as clients expect.
func (q *Query) deregister() {
	r := template[mad.ServiceRecord](q)
	switch _, old := q.serviceRequest(&r); {
	case old == nil:
		q.fail(mad.StatusNoRecords)
	case q.has(mad.ServiceKeyed) && !hasKey(old, r.Key):
		q.fail(mad.StatusDenied)
	case q.status == mad.StatusOK:
		q.record(&events.ServiceRemoved{Service: old.Service})
		q.emitService(old)
	}
}

// Expire removes the services whose leases have run out, and returns when the next will, or zero.
func (a *Admin) Expire(f *fabric.Fabric) (next time.Time) {
	now := a.manager.Now()
	for _, s := range f.AllServices() {
		switch {
		case s.Expires.IsZero():
		case !s.Expires.After(now):
			a.manager.Record(&events.ServiceRemoved{Service: s.Service, Reason: "its lease ran out"})
		case next.IsZero() || s.Expires.Before(next):
			next = s.Expires
		}
	}
	return next
}
