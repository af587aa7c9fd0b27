package ibsim

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"
)

const controlTimeout = 10 * time.Second

var errRefused = errors.New("the simulator refused")

// controller holds a client's conversation with the control socket.
type controller struct {
	conn *net.UnixConn
	slot uint32
}

func dialControl(name string, client uint32) (*controller, error) {
	conn, err := net.DialUnix("unixgram",
		&net.UnixAddr{Name: socket("%s:ctl%d", name, client)}, &net.UnixAddr{Name: ControlSocket(name)})
	if err != nil {
		return nil, fmt.Errorf("no simulator listens on %q: start `IBSIM_SOCKNAME=%[1]s ibsim -s FILE` or `weft sim serve FILE --ibsim %[1]s` first", name)
	}
	return &controller{conn: conn}, nil
}

func (c *controller) ask(kind ControlType, data []byte) (reply Control, err error) {
	request := Control{Magic: ControlMagic, Slot: c.slot, Type: kind, Length: uint32(len(data))}
	copy(request.Data[:], data)
	if err = c.conn.SetDeadline(time.Now().Add(controlTimeout)); err == nil {
		err = binary.Write(c.conn, binary.NativeEndian, &request)
	}
	if err == nil {
		err = binary.Read(c.conn, binary.NativeEndian, &reply)
	}
	if err == nil && reply.Type != kind {
		err = errRefused
	}
	return reply, err
}

// connect takes a slot, attached to the named node or else the fabric's first.
func (c *controller) connect(client uint32, node string) error {
	if len(node) >= ConnectNameSize {
		return fmt.Errorf("the node name %q is longer than the %d bytes that ibsim takes: name it as H-<GUID> or S-<GUID>", node, ConnectNameSize-1)
	}
	data := make([]byte, ConnectNameAt+ConnectNameSize)
	binary.NativeEndian.PutUint32(data, client)
	copy(data[ConnectNameAt:], node)
	reply, err := c.ask(Connect, data)
	switch {
	case errors.Is(err, errRefused) && node != "":
		return fmt.Errorf("%w: check that its fabric has a node %q, and that it has a slot free", err, node)
	case errors.Is(err, errRefused):
		return fmt.Errorf("%w: all of its slots are taken; stop another client", err)
	}
	c.slot = binary.NativeEndian.Uint32(reply.Data[:])
	return err
}

func (c *controller) setIsSM(on bool) error {
	var flag uint32
	if on {
		flag = 1
	}
	_, err := c.ask(SetIsSM, binary.NativeEndian.AppendUint32(nil, flag))
	return err
}
