package replay

import (
	"errors"

	"github.com/weft-fabric/weft/transport"
)

// sharedPort serves one manager after another.
type sharedPort struct {
	transport.Port
	holder    *lease
	listening bool
	isSM      bool
	failed    bool
}

func (p *sharedPort) Receive(packet transport.Packet) { p.holder.receiver.Receive(packet) }

func (p *sharedPort) Fail(err error) {
	p.failed = true
	p.holder.receiver.Fail(err)
}

// lease takes the port from its present holder.
func (p *sharedPort) lease() transport.Port {
	p.holder = &lease{sharedPort: p}
	return p.holder
}

type lease struct {
	*sharedPort
	receiver transport.Receiver
}

func (l *lease) Listen(r transport.Receiver) {
	if l.receiver = r; !l.listening {
		l.listening = true
		l.Port.Listen(l.sharedPort)
	}
}

func (l *lease) Send(packet transport.Packet) error {
	if l.holder != l {
		return errors.New("the manager has retired")
	}
	return l.Port.Send(packet)
}

func (l *lease) SetIsSM(on bool) (err error) {
	if l.holder == l && on != l.isSM {
		if err = l.Port.SetIsSM(on); err == nil {
			l.isSM = on
		}
	}
	return err
}
