package web_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	addGUIDs    = "POST /ufmRest/resources/pkeys"
	removeGUIDs = "POST /ufmRest/actions/remove_guids_from_pkey"
	listGUIDs   = "GET /ufmRest/resources/pkeys/?guids_data=true"
)

// ufm makes a call as ib-kubernetes does.
func (m *manager) ufm(status int, words, line, body string) string {
	m.Helper()
	return m.expect(status, words, line, body, "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("admin:"+token)))
}

func (m *manager) holds(host string, want ...mad.PKey) {
	m.Helper()
	var keys []mad.PKey
	m.on(func(f *sim.Fabric) (err error) { keys, err = f.PKeys(m.guid(host), 1); return err })
	if keys = slices.DeleteFunc(keys, func(k mad.PKey) bool { return k == 0 }); !slices.Equal(keys, want) {
		m.Fatalf("%s holds %v, not %v", host, keys, want)
	}
}

func TestTenantsOutlastReloadsAndRestarts(t *testing.T) {
	o := withToken(t)
	o.State, o.Files.Config = t.TempDir(), testenv.File(t, "weft.yaml", "partitions: [{name: storage, pkey: 0x20, members: [switches=full]}]")
	m := start(t, "ft2:8", o)
	m.ufm(http.StatusOK, "ufm_release_version", "GET /ufmRest/app/ufm_version", "")
	guid := decode[struct{ Ports []struct{ GUID string } }](m, m.await("guid", "POST /v1/node", `{"node": "node00009"}`)).Ports[0].GUID[2:]
	add := fmt.Sprintf(`{"pkey": "0x000A", "index0": true, "ip_over_ib": true, "membership": "full", "guids": [%q,"0200000000000001"]}`, guid)
	for range 2 {
		m.ufm(http.StatusOK, "", addGUIDs, add)
	}
	m.holds("node00009", 0x800a, 0x7fff)
	m.holds("node00010", 0x7fff)
	for _, bad := range []string{`{"guids": ["1"]}`, `{"pkey": "0x0", "guids": ["1"]}`, `{"pkey": "0xb", "guids": ["1", "x"]}`, `{"pkey": "0xb", "guids": ["1"], "membership": "most"}`, `{`} {
		m.ufm(http.StatusBadRequest, "", addGUIDs, bad)
	}
	m.ufm(http.StatusOK, "", "POST /v1/reload", "")
	m.holds("node00009", 0x800a, 0x7fff)

	m.stop()
	m = start(t, "ft2:8", o)
	m.holds("node00009", 0x800a, 0x7fff)
	list := decode[map[string]struct{ GUIDs []struct{ GUID string } }](m, m.ufm(http.StatusOK, guid, listGUIDs, ""))
	if len(list) != 2 || len(list["0x000a"].GUIDs) != 2 {
		t.Errorf("the list is %v", list)
	}
	m.ufm(http.StatusOK, "", removeGUIDs, fmt.Sprintf(`{"pkey": "0x000A", "guids": [%q]}`, guid))
	m.holds("node00009", 0x7fff)
	m.ufm(http.StatusOK, "0200000000000001", listGUIDs, "")
}

func TestNoTenantsWithoutPartitions(t *testing.T) {
	m := start(t, "ft2:8", withToken(t))
	m.ufm(http.StatusUnprocessableEntity, "partitions first", addGUIDs, `{"pkey": "0x000A", "guids": ["1"]}`)
	m.holds("node00009", 0xffff)
}

// deaf is a host that needs no answers.
type deaf struct{}

func (deaf) Receive(transport.Packet) {}
func (deaf) Fail(error)               {}

func TestOnlyAHypervisorGetsTheKeysOfItsAliases(t *testing.T) {
	o := withToken(t)
	o.Files.Config = testenv.File(t, "weft.yaml", `
groups: {hypervisors: {names: "leaf2:2"}}
partitions: [{name: storage, pkey: 0x20, members: [switches=full]}]`)
	m := start(t, "ft2:8", o)
	ports := map[string]*sim.Port{}
	alias := func(host string, method mad.Method, guid mad.GUID) {
		m.on(func(f *sim.Fabric) (err error) {
			if ports[host] == nil {
				if ports[host], err = f.Attach(host); err != nil {
					return err
				}
				ports[host].Listen(deaf{})
			}
			info := ports[host].PortInfo()
			record := &mad.GUIDInfoRecord{LID: info.LID, GUIDs: mad.GUIDBlock{1: guid}}
			request := mad.NewSARequest(method, record, mad.RecordLID|mad.GUIDInfoRecordBlock|mad.GUIDInfoRecordGUID0<<1, 0)
			return ports[host].Send(transport.Packet{Address: transport.Address{LID: info.MasterSMLID, QP: 1, QKey: transport.GSIQKey}, MAD: request, Timeout: time.Minute})
		})
	}
	const add = `{"pkey": "0x000%X", "index0": true, "ip_over_ib": true, "membership": "full", "guids": ["0200000000000001","0200000000000002"]}`
	m.ufm(http.StatusOK, "", addGUIDs, fmt.Sprintf(add, 10))
	alias("node00010", mad.Set, 0x0200000000000002)
	alias("node00009", mad.Set, 0x0200000000000001)
	m.await(`"pkeys":[32767,32778]`, "POST /v1/node", `{"node": "node00009"}`)
	m.await("0x0200000000000002", "POST /v1/events", `{"kinds": ["alias.set"]}`)
	m.ufm(http.StatusOK, "", addGUIDs, fmt.Sprintf(add, 11))
	m.holds("node00009", 0x7fff, 0x800a, 0x800b)
	m.holds("node00010", 0x7fff)
	alias("node00009", mad.Delete, 0)
	m.await(`"pkeys":[32767]`, "POST /v1/node", `{"node": "node00009"}`)
}
