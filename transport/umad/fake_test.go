package umad

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
)

// machine builds a sysfs tree. Each port is "device:number", then any of: ethernet, omni-path, down, no-qp0, guid=N.
func machine(ports ...string) fstest.MapFS {
	sysfs := fstest.MapFS{}
	put := func(name, content string) { sysfs[name] = &fstest.MapFile{Data: []byte(content + "\n")} }
	put("class/infiniband_mad/abi_version", "5")
	for i, port := range ports {
		words := strings.Fields(port)
		device, number, _ := strings.Cut(words[0], ":")
		put(fmt.Sprintf("class/infiniband_mad/umad%d/ibdev", i), device)
		put(fmt.Sprintf("class/infiniband_mad/umad%d/port", i), number)
		files := map[string]string{
			"link_layer": "InfiniBand", "state": "2: INIT", "phys_state": "5: LinkUp", "cap_mask": "0xa651e848",
			"gids/0": fmt.Sprintf("fe80:0000:0000:0000:0002:c903:0001:%04x", i+1), "lid": "0x1a", "sm_lid": "0x3", "sm_sl": "2",
		}
		for _, word := range words[1:] {
			switch trait, value, _ := strings.Cut(word, "="); trait {
			case "ethernet":
				files["link_layer"] = "Ethernet"
			case "omni-path":
				put("class/infiniband/"+device+"/device/uevent", "DRIVER=hfi1\nPCI_CLASS=20800")
			case "down":
				files["state"], files["phys_state"] = "1: DOWN", "2: Polling"
			case "no-qp0":
				files["cap_mask"] = "0xa651ec48"
			case "guid":
				files["gids/0"] = "fe80:0000:0000:0000:0000:0000:0000:000" + value
			}
		}
		for name, content := range files {
			put("class/infiniband/"+device+"/ports/"+number+"/"+name, content)
		}
	}
	return sysfs
}

// fakeKernel keeps the driver's rules: one holder of issm, and one claim to each method.
type fakeKernel struct {
	sysfs   fstest.MapFS
	devices []*fakeDevice // in the order opened
	refuse  map[string]error
}

func newFake(ports ...string) *fakeKernel { return &fakeKernel{sysfs: machine(ports...)} }

func (k *fakeKernel) kernel() kernel {
	return kernel{k.sysfs, k.open, func(path string, _ uint32) error { return k.refuse[path] }}
}

func (k *fakeKernel) open(path string) (Device, error) {
	if err := k.refuse[path]; err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	if strings.Contains(path, "issm") && k.find(func(d *fakeDevice) bool { return d.path == path }) != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: unix.EAGAIN}
	}
	d := &fakeDevice{kernel: k, path: path, arrivals: make(chan []byte, 8), closed: make(chan struct{})}
	k.devices = append(k.devices, d)
	return d, nil
}

// find returns the first open device that matches.
func (k *fakeKernel) find(match func(*fakeDevice) bool) *fakeDevice {
	for _, d := range k.devices {
		select {
		case <-d.closed:
		default:
			if match(d) {
				return d
			}
		}
	}
	return nil
}

type fakeDevice struct {
	kernel *fakeKernel
	path   string
	Registration
	written  [][]byte
	arrivals chan []byte // closed when the adapter is removed
	queued   []byte
	closed   chan struct{}
}

func (d *fakeDevice) Register(r *Registration) error {
	if err := d.kernel.refuse["register"]; err != nil {
		return err
	}
	if d.kernel.find(func(o *fakeDevice) bool {
		return o.path == d.path && o.Class == r.Class && o.ClassVersion == r.ClassVersion && o.Methods[0]&r.Methods[0] != 0
	}) != nil {
		return unix.EINVAL
	}
	r.ID = uint32(len(d.kernel.devices))
	d.Registration = *r
	return nil
}

func (d *fakeDevice) Read(b []byte) (int, error) {
	if d.queued == nil {
		select {
		case <-d.closed:
			return 0, os.ErrClosed
		case d.queued = <-d.arrivals:
		}
	}
	frame := d.queued
	if frame == nil {
		return 0, unix.EIO
	}
	binary.NativeEndian.PutUint32(frame[16:], uint32(len(frame)))
	if copy(b, frame) < len(frame) {
		return 0, &fs.PathError{Op: "read", Path: d.path, Err: unix.ENOSPC}
	}
	d.queued = nil
	return len(frame), nil
}

func (d *fakeDevice) Write(b []byte) (int, error) {
	d.written = append(d.written, append([]byte(nil), b...))
	return len(b), nil
}

func (d *fakeDevice) Close() error {
	close(d.closed)
	return nil
}

// station is a port on a loop of its own, with what it has received.
type station struct {
	*Port
	packets  chan transport.Packet
	failures chan error
}

func listen(t *testing.T, open func(*loop.Loop) (*Port, error)) *station {
	t.Helper()
	l := loop.New(1)
	p, err := open(l)
	if err != nil {
		t.Fatal(err)
	}
	s := &station{p, make(chan transport.Packet, 8), make(chan error, 8)}
	l.Do(func() { p.Listen(s) })
	t.Cleanup(func() { p.Close(); l.Close() })
	return s
}

func (k *fakeKernel) listen(t *testing.T, o Options) *station {
	t.Helper()
	return listen(t, func(l *loop.Loop) (*Port, error) { return k.kernel().openPort(l, o) })
}

func (s *station) Receive(p transport.Packet) {
	p.MAD = append([]byte(nil), p.MAD...)
	s.packets <- p
}

func (s *station) Fail(err error) { s.failures <- err }

func (s *station) send(p transport.Packet) (err error) {
	s.loop.Do(func() { err = s.Send(p) })
	return err
}

func (s *station) setIsSM(on bool) (err error) {
	s.loop.Do(func() { err = s.SetIsSM(on) })
	return err
}
