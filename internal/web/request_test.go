package web

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// A request that is accepted names a partition and a membership, and its GUIDs rise, as the search among them needs.
func FuzzUFMRequest(f *testing.F) {
	f.Add(`{"pkey": "0x000A", "index0": true, "ip_over_ib": true, "membership": "limited", "guids": ["2", "0200000000000001", "2"]}`)
	f.Add(`{"pkey": "0x8000", "guids": ["1"]}`)
	f.Add(`{"pkey": 10, "guids": [null], "membership": "both"}`)
	f.Fuzz(func(t *testing.T, body string) {
		var u ufmRequest
		if u.read(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))) != nil {
			return
		}
		if u.PKey == 0 || u.PKey > 0x7fff || u.Membership != policy.Full && u.Membership != policy.Limited {
			t.Errorf("accepted %+v", u)
		}
		var last mad.GUID
		for _, guid := range u.GUIDs {
			if guid <= last {
				t.Errorf("accepted the GUIDs %v", u.GUIDs)
			}
			last = guid
		}
	})
}
