package umad

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// softRoCE opens QP1 of the virtual machine's only port, which Open refuses for being Ethernet.
func softRoCE(t *testing.T, dialect mad.Dialect) (*station, transport.Address) {
	t.Helper()
	k := linux()
	ports, err := hostPorts(k.sysfs)
	must(t, err)
	ports[0].dialect = dialect
	self := transport.Address{QP: 1, QKey: transport.GSIQKey, GRH: transport.GRH{Present: true, HopLimit: 64, GID: mad.GID{0: 0xfd, 15: 1}}}
	for text(k.sysfs, ports[0].file(fmt.Sprint("gids/", self.GRH.GIDIndex))) != "fd00:0000:0000:0000:0000:0000:0000:0001" {
		if self.GRH.GIDIndex++; self.GRH.GIDIndex == 0 {
			t.Fatal("the port lacks the GID fd00::1")
		}
	}
	return listen(t, func(l *loop.Loop) (*Port, error) { return k.attach(l, nil, ports[0]) }), self
}

func adminMessage(method mad.Method, tid byte, size int, rmpp bool) []byte {
	m := message(mad.ClassSubnAdm, method, size)
	clear(m[mad.HeaderSize:36])
	if m[15] = tid; rmpp {
		copy(m[mad.HeaderSize:], []byte{1, 1, 1})
	}
	return m
}

// TestRealDriver runs in the virtual machine of `task test:driver`.
func TestRealDriver(t *testing.T) {
	if os.Getenv("WEFT_SOFT_ROCE") == "" {
		t.Skip("needs the virtual machine of `task test:driver`")
	}
	_, err := Open(loop.NewVirtual(1), Options{})
	wantError(t, err, "rxe0:1 is an Ethernet port")

	server, _ := softRoCE(t, mad.InfiniBand)
	client, self := softRoCE(t, mad.InfiniBand)
	ask := func(m []byte, timeout time.Duration) {
		t.Helper()
		must(t, client.send(transport.Packet{Address: self, MAD: m, Timeout: timeout}))
	}
	isSM := func() bool {
		return mad.Capabilities(number(client.kernel.sysfs, client.gsi.file("cap_mask"))).Has(mad.CapIsSM)
	}

	t.Run("the kernel refuses what no one claimed", func(t *testing.T) {
		for _, m := range [][]byte{adminMessage(mad.Get, 1, mad.Size, false), message(mad.ClassDevMgt, mad.Get, mad.Size)} {
			ask(m, time.Minute)
			var h mad.Header
			if must(t, h.Decode((<-client.packets).MAD)); h.Status != mad.StatusBadAttribute {
				t.Errorf("class %d got %v", m[1], h.Status)
			}
		}
	})
	t.Run("an Omni-Path manager claims both class versions", func(t *testing.T) { bothVersions(t, client, self) })
	t.Run("one manager at a time", func(t *testing.T) {
		must(t, server.setIsSM(true))
		wantError(t, client.setIsSM(true), "another subnet manager")
		_, err := client.open("issm", client.gsi)
		wantError(t, err, "another subnet manager")
		held := isSM()
		must(t, server.setIsSM(false))
		if !held || isSM() {
			t.Errorf("IsSM was %v while held and is %v afterwards", held, isSM())
		}
		must(t, server.setIsSM(true))
	})
	t.Run("whole messages both ways", func(t *testing.T) {
		for tid, size := range []int{56, 120, 256, 264, 200_056} {
			request, response := adminMessage(mad.GetMulti, byte(tid+2), size, true), adminMessage(mad.GetMulti.Response(), 0, size, true)
			ask(request, time.Minute)
			got := <-server.packets
			copy(response[8:16], got.MAD[8:])
			must(t, server.send(transport.Packet{Address: got.Address, MAD: response}))
			if back := <-client.packets; !bytes.Equal(got.MAD[36:], request[36:]) || !bytes.Equal(back.MAD[36:], response[36:]) {
				t.Errorf("%d bytes went as %d and came back as %d", size, len(got.MAD), len(back.MAD))
			}
		}
	})
	t.Run("a request goes once, and its timeout is counted", func(t *testing.T) {
		ask(adminMessage(mad.Get, 20, mad.Size, false), time.Millisecond)
		<-server.packets
		for timeouts := uint64(0); timeouts == 0; {
			client.loop.Do(func() { timeouts = client.Timeouts() })
		}
		if len(server.packets)+len(client.packets) > 0 {
			t.Error("the request was repeated, or its timeout delivered")
		}
	})
	t.Run("removal", func(t *testing.T) {
		must(t, exec.Command("rdma", "link", "delete", "rxe0").Run())
		wantError(t, <-server.failures, "rxe0:1 is gone")
		wantError(t, <-client.failures, "rxe0:1 is gone")
	})
}

// bothVersions keeps to InfiniBand's base version, since the kernel takes Omni-Path's only on its hardware.
func bothVersions(t *testing.T, client *station, self transport.Address) {
	server, _ := softRoCE(t, mad.OmniPath)
	must(t, server.setIsSM(true))
	for tid, dialect := range []mad.Dialect{mad.InfiniBand, mad.OmniPath} {
		request := adminMessage(mad.Get, byte(tid+30), mad.Size, false)
		request[2] = dialect.Version(mad.ClassSubnAdm)
		must(t, client.send(transport.Packet{Address: self, MAD: request, Timeout: time.Minute}))
		got := <-server.packets
		got.MAD[3] = byte(mad.GetResp)
		must(t, server.send(got))
		if back := <-client.packets; !bytes.Equal(back.MAD, got.MAD) {
			t.Errorf("%v: the answer came back as %x", dialect, back.MAD)
		}
	}
	must(t, server.setIsSM(false))
}
