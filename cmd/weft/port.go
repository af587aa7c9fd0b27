package main

import (
	"errors"
	"strings"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/ibsim"
	"github.com/weft-fabric/weft/transport/umad"
)

// portFlags are embedded by every command that talks to a fabric.
type portFlags struct {
	Device    string `help:"The InfiniBand or Omni-Path port, such as mlx5_0:1 or hfi1_0. By default, the first whose link is up." placeholder:"NAME[:PORT]" xor:"port"`
	GSIDevice string `name:"gsi-device" help:"The device for QP1, if the adapter has a separate one and it is not found." placeholder:"NAME"`
	IBSim     string `name:"ibsim" help:"Use the simulator that serves this socket name." placeholder:"NAME" xor:"port"`
	Node      string `help:"Where to attach on the simulator. By default, its first node." placeholder:"NAME"`
}

func (p portFlags) open(l *loop.Loop) (transport.Port, error) { return p.openFor(l, false) }

// opener opens the same port each time, since by default another might be chosen, on another subnet.
func (p portFlags) opener() func(*loop.Loop) (transport.Port, error) {
	return func(l *loop.Loop) (transport.Port, error) {
		port, err := p.open(l)
		if err == nil && p.IBSim == "" {
			p.Device, _, _ = strings.Cut(port.Name(), " ")
		}
		return port, err
	}
}

func (p portFlags) openFor(l *loop.Loop, qp1Only bool) (transport.Port, error) {
	switch {
	case p.IBSim != "":
		return ibsim.Open(l, p.IBSim, p.Node)
	case p.Node != "":
		return nil, errors.New("--node is for simulators: add --ibsim NAME, or choose a real port with --device")
	}
	return umad.Open(l, umad.Options{Device: p.Device, GSIDevice: p.GSIDevice, QP1Only: qp1Only})
}
