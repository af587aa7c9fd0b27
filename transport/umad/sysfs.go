package umad

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/transport/mad"
)

const (
	rdmaClass  = "class/infiniband"
	madClass   = "class/infiniband_mad"
	abiVersion = "5"
	infiniBand = "InfiniBand"

	// capSMDisabled marks a port that has no QP0.
	capSMDisabled = 1 << 10
)

// hostPort is a port of one of this machine's RDMA devices, as sysfs shows it.
type hostPort struct {
	device    string
	number    string
	index     string // N in umadN and issmN
	linkLayer string
	dialect   mad.Dialect
	physical  string
	up        bool
	hasQP0    bool
	guid      mad.GUID
}

func (p *hostPort) String() string { return p.device + ":" + p.number }

func (p *hostPort) file(name string) string {
	return path.Join(rdmaClass, p.device, "ports", p.number, name)
}

func (p *hostPort) deviceFile(kind string) string { return "/dev/infiniband/" + kind + p.index }

// text reads a sysfs file. One that is missing, as some are on some drivers, reads as empty.
func text(sysfs fs.FS, name string) string {
	content, _ := fs.ReadFile(sysfs, name)
	return strings.TrimSpace(string(content))
}

// number reads a sysfs file that holds a number, alone or as in "4: ACTIVE".
func number(sysfs fs.FS, name string) uint64 {
	digits, _, _ := strings.Cut(text(sysfs, name), ":")
	v, _ := strconv.ParseUint(digits, 0, 64)
	return v
}

// hostPorts lists the ports that take MADs, in order of name, with mlx5_2 before mlx5_10.
func hostPorts(sysfs fs.FS) ([]*hostPort, error) {
	if devices, _ := fs.ReadDir(sysfs, rdmaClass); len(devices) == 0 {
		return nil, errors.New("this machine has no InfiniBand or Omni-Path device: load the adapter's driver (such as modprobe mlx5_ib, or hfi1), or try weft demo, which needs none")
	}
	switch abi := text(sysfs, madClass+"/abi_version"); abi {
	case abiVersion:
	case "":
		return nil, errors.New("the kernel module ib_umad is not loaded: run modprobe ib_umad")
	default:
		return nil, fmt.Errorf("ib_umad has ABI version %s, and Weft knows version %s: upgrade Weft", abi, abiVersion)
	}
	dirs, _ := fs.Glob(sysfs, madClass+"/umad*")
	var ports []*hostPort
	for _, dir := range dirs {
		ports = append(ports, readHostPort(sysfs, dir))
	}
	natural := func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }
	slices.SortFunc(ports, func(a, b *hostPort) int { return cmp.Or(natural(a.device, b.device), natural(a.number, b.number)) })
	return ports, nil
}

func readHostPort(sysfs fs.FS, dir string) *hostPort {
	p := &hostPort{device: text(sysfs, dir+"/ibdev"), number: text(sysfs, dir+"/port"), index: strings.TrimPrefix(path.Base(dir), "umad")}
	p.linkLayer = cmp.Or(text(sysfs, p.file("link_layer")), infiniBand)
	if strings.Contains(text(sysfs, path.Join(rdmaClass, p.device, "device/uevent")), "DRIVER=hfi1") {
		p.dialect = mad.OmniPath // whose driver calls its link layer InfiniBand
	}
	_, p.physical, _ = strings.Cut(text(sysfs, p.file("phys_state")), ": ")
	// Port 0 is a switch's own, and has no link to be down.
	p.up = p.number == "0" || mad.PortState(number(sysfs, p.file("state"))) > mad.PortDown
	p.hasQP0 = number(sysfs, p.file("cap_mask"))&capSMDisabled == 0
	var gid mad.GID
	if gid.UnmarshalText([]byte(text(sysfs, p.file("gids/0")))) == nil {
		p.guid = gid.GUID()
	}
	return p
}

// choose finds the ports that carry QP0 and QP1. They are one and the same, but
// for adapters that show each as a device of its own. With QP1Only, smi is nil.
func choose(ports []*hostPort, o Options) (smi, gsi *hostPort, err error) {
	twin := func(p *hostPort, hasQP0 bool) *hostPort {
		if p.hasQP0 == hasQP0 {
			return p
		}
		i := slices.IndexFunc(ports, func(other *hostPort) bool {
			return other.guid == p.guid && p.guid != 0 && other.hasQP0 == hasQP0 && other.linkLayer == infiniBand && other.up
		})
		if i < 0 {
			return p
		}
		return ports[i]
	}
	chosen, err := first(ports, o.Device, func(p *hostPort) bool { return o.QP1Only || twin(p, true).hasQP0 })
	if err != nil {
		return nil, nil, err
	}
	smi, gsi = twin(chosen, true), twin(chosen, false)
	if o.GSIDevice != "" {
		gsi, err = first(ports, o.GSIDevice, func(*hostPort) bool { return true })
	}
	if o.QP1Only {
		smi = nil
	}
	return smi, gsi, err
}

// first picks the first usable port that name matches, or says what is wrong with each.
func first(ports []*hostPort, name string, suits func(*hostPort) bool) (*hostPort, error) {
	var all, faults []string
	for _, p := range ports {
		all = append(all, p.String())
		switch {
		case name != "" && name != p.device && strings.Replace(name, "/", ":", 1) != p.String(): // rdma link writes mlx5_0/1
		case p.linkLayer == "Ethernet":
			faults = append(faults, fmt.Sprintf("%v is an Ethernet port, which needs no subnet manager (if it is cabled to InfiniBand, change its link type, as with mlxconfig)", p))
		case p.linkLayer != infiniBand:
			faults = append(faults, fmt.Sprintf("%v is a port for %s, which this release does not speak (choose another)", p, p.linkLayer))
		case !p.up:
			faults = append(faults, fmt.Sprintf("the link of %v is down, in physical state %s (check its cable and the port at the other end)", p, p.physical))
		case !suits(p):
			faults = append(faults, fmt.Sprintf("%v may not send SMPs (use a physical function, or create the adapter's SMI device with rdma dev add)", p))
		default:
			return p, nil
		}
	}
	switch {
	case all == nil:
		return nil, errors.New("none of this machine's RDMA devices takes management datagrams: run Weft on a machine with an InfiniBand or Omni-Path adapter")
	case faults == nil:
		return nil, fmt.Errorf("there is no port %q: choose from %s", name, strings.Join(all, ", "))
	}
	return nil, fmt.Errorf("found no InfiniBand or Omni-Path port to use: %s", strings.Join(faults, "; "))
}
