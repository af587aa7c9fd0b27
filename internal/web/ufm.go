package web

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// serveUFM adds the four calls of UFM's REST API that ib-kubernetes makes.
func (b *Backend) serveUFM(handle func(pattern string, access control.Access, h http.HandlerFunc)) {
	handle("GET /ufmRest/app/ufm_version", control.Reads, b.ufmVersion)
	handle("GET /ufmRest/resources/pkeys", control.Reads, b.ufmList)
	handle("GET /ufmRest/resources/pkeys/{$}", control.Reads, b.ufmList)
	handle("POST /ufmRest/resources/pkeys", control.Changes, b.ufmChange(true))
	handle("POST /ufmRest/actions/remove_guids_from_pkey", control.Changes, b.ufmChange(false))
}

func (b *Backend) ufmVersion(w http.ResponseWriter, r *http.Request) {
	status, err := b.Server.Status(r.Context())
	version := "weft"
	if status.Started != nil {
		version += " " + status.Started.Release
	}
	reply(w, map[string]string{"ufm_release_version": version}, err)
}

type ufmPartition struct {
	Name  string      `json:"partition"`
	IPoIB bool        `json:"ip_over_ib"`
	GUIDs []ufmMember `json:"guids"`
}

type ufmMember struct {
	GUID       string            `json:"guid"` // 16 digits, without 0x
	Membership policy.Membership `json:"membership"`
	Index0     bool              `json:"index0"`
}

// ufmList gives the tenants only. The caller fills its pool of GUIDs from the list, and the files' members are not of that pool.
func (b *Backend) ufmList(w http.ResponseWriter, r *http.Request) {
	var p *policy.Policy
	f, err := b.Server.Fabric(r.Context(), history.Moment{})
	if err == nil {
		p, err = policy.Recorded(f.Manager.Policy)
	}
	list := map[string]*ufmPartition{}
	if err == nil {
		for _, part := range p.Partitions {
			list[part.PKey.String()] = &ufmPartition{part.Name, part.IPoIB != nil, []ufmMember{}}
		}
		for _, t := range p.Tenants {
			part := list[t.PKey.String()]
			part.GUIDs = append(part.GUIDs, ufmMember{fmt.Sprintf("%016x", uint64(t.GUID)), t.As, t.First})
		}
	}
	reply(w, list, err)
}

type ufmRequest struct {
	PKey       policy.PKey       `json:"pkey"`
	GUIDs      []mad.GUID        `json:"guids"`
	Membership policy.Membership `json:"membership"`
	Index0     bool              `json:"index0"`
	IPoIB      bool              `json:"ip_over_ib"`
}

func (u *ufmRequest) read(w http.ResponseWriter, r *http.Request) error {
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20))
	decoder.DisallowUnknownFields() // one might have narrowed the membership
	err := decoder.Decode(u)
	switch u.Membership = cmp.Or(u.Membership, policy.Full); {
	case err != nil:
		return err
	case u.PKey == 0 || slices.Contains(u.GUIDs, 0):
		return errors.New("give a pkey, and guids that are not 0")
	case u.Membership != policy.Full && u.Membership != policy.Limited:
		return fmt.Errorf("the membership is %.20q: it must be full or limited", u.Membership)
	}
	slices.Sort(u.GUIDs)
	u.GUIDs = slices.Compact(u.GUIDs)
	return nil
}

func (b *Backend) ufmChange(add bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var u ufmRequest
		if err := u.read(w, r); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		reason := fmt.Sprintf("the UFM API removed tenants from %v", u.PKey)
		if add {
			reason = fmt.Sprintf("the UFM API added tenants to %v", u.PKey)
		}
		reply(w, struct{}{}, b.EditTenants(r.Context(), reason, func(tenants []policy.Tenant) []policy.Tenant {
			tenants = slices.DeleteFunc(tenants, func(t policy.Tenant) bool {
				_, named := slices.BinarySearch(u.GUIDs, t.GUID)
				return named && t.PKey == u.PKey
			})
			for _, guid := range u.GUIDs {
				if add {
					tenants = append(tenants, policy.Tenant{PKey: u.PKey, GUID: guid, As: u.Membership, First: u.Index0, IPoIB: u.IPoIB})
				}
			}
			slices.SortFunc(tenants, func(a, b policy.Tenant) int { return cmp.Or(cmp.Compare(a.PKey, b.PKey), cmp.Compare(a.GUID, b.GUID)) })
			return tenants
		}))
	}
}
