// Package client asks a fabric's subnet administrator and device managers,
// whichever subnet manager runs it. It changes nothing.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	window = 32 // requests under way at once
	tries  = 3  // each waits twice as long as the one before
)

var errSilent = errors.New("no answer")

// Options tunes a client.
type Options struct {
	Timeout time.Duration // for the first try of a request; 2 s
	SAKey   mad.Key       // makes the client a trusted requester
}

// Client is the receiver of a port. Its methods block, so they are called off
// the loop, and by one goroutine at a time.
type Client struct {
	loop    *loop.Loop
	port    transport.Port
	options Options
	home    transport.Home

	// On the loop:
	calls  map[uint32]*call
	serial uint32
	fail   context.CancelCauseFunc
	failed context.Context
}

// request is a MAD that wants an answer. Done runs on the loop, and may not keep the answer.
type request struct {
	to   transport.Address
	mad  []byte
	done func(answer []byte, err error) error
}

type call struct {
	request
	header mad.Header
	tries  uint32
	timer  *loop.Timer
	finish func(answer []byte, err error)
}

// New takes over a port that is not yet listening.
func New(l *loop.Loop, port transport.Port, o Options) *Client {
	o.Timeout = cmp.Or(o.Timeout, 2*time.Second)
	c := &Client{loop: l, port: port, options: o, calls: map[uint32]*call{}}
	c.failed, c.fail = context.WithCancelCause(context.Background())
	l.Do(func() { port.Listen(c) })
	return c
}

// findManager asks the local port where its subnet manager is now. Each exported method starts with it.
func (c *Client) findManager(ctx context.Context) error {
	if port, ok := c.port.(interface{ Home() transport.Home }); ok {
		c.home = port.Home()
	} else if err := c.readHome(ctx); err != nil {
		return fmt.Errorf("reading the PortInfo of %s: %w", c.port.Name(), err)
	}
	if !c.home.LID.IsUnicast() || !c.home.SMLID.IsUnicast() {
		return fmt.Errorf("no subnet manager has set up %s: start one, or use weft discover, which needs none", c.port.Name())
	}
	return nil
}

// dialect is the local port's. One that cannot tell, as on ibsim, is InfiniBand's.
func (c *Client) dialect() mad.Dialect {
	if port, ok := c.port.(interface{ Dialect() mad.Dialect }); ok {
		return port.Dialect()
	}
	return mad.InfiniBand
}

func (c *Client) readHome(ctx context.Context) error {
	smp, header := make(mad.SMP, mad.Size), mad.NewHeader(mad.ClassSubnDirected, mad.Get, mad.AttrPortInfo, 0)
	header.Encode(smp)
	smp.SetPath("")
	return c.ask(ctx, request{transport.Address{LID: mad.PermissiveLID}, smp, func(answer []byte, err error) error {
		if err == nil {
			var info mad.PortInfo
			info.Decode(mad.SMP(answer).Data())
			c.home = transport.Home{LID: info.LID, SMLID: info.MasterSMLID, SMSL: info.MasterSMSL}
		}
		return err
	}})
}

// Strays asks the ports at some LIDs for their subnet manager, and returns those that do not name the given one.
func (c *Client) Strays(ctx context.Context, lids []mad.LID, manager mad.LID) (strays []mad.LID) {
	named := make([]bool, len(lids))
	_ = c.askEach(ctx, len(lids), func(i int) request { // a port that was not asked is a stray
		smp, header := make(mad.SMP, mad.Size), mad.NewHeader(mad.ClassSubnLID, mad.Get, mad.AttrPortInfo, 0)
		header.Encode(smp)
		return request{transport.Address{LID: lids[i]}, smp, func(answer []byte, err error) error {
			var info mad.PortInfo
			if err == nil {
				info.Decode(mad.SMP(answer).Data())
			}
			named[i] = info.MasterSMLID == manager
			return nil
		}}
	})
	for i, lid := range lids {
		if !named[i] {
			strays = append(strays, lid)
		}
	}
	return strays
}

func (c *Client) ask(ctx context.Context, requests ...request) error {
	return c.askEach(ctx, len(requests), func(i int) request { return requests[i] })
}

// askEach makes n requests, a window at a time, and stops at the first for which done gives an error.
func (c *Client) askEach(ctx context.Context, n int, nth func(int) request) error {
	ctx, end := context.WithCancelCause(ctx)
	defer context.AfterFunc(c.failed, func() { end(context.Cause(c.failed)) })()
	complete, asked := errors.New("complete"), 0
	var refill func()
	refill = func() {
		for ; asked < n && len(c.calls) < window && ctx.Err() == nil; asked++ {
			r := nth(asked)
			c.start(r, func(answer []byte, err error) {
				if err := r.done(answer, err); err != nil {
					end(err)
				}
				refill()
			})
		}
		if len(c.calls) == 0 {
			end(complete)
		}
	}
	c.loop.Do(refill)
	<-ctx.Done()
	c.loop.Do(func() {
		for _, left := range c.calls {
			left.timer.Stop()
		}
		clear(c.calls)
	})
	if err := context.Cause(ctx); !errors.Is(err, complete) {
		return err
	}
	return nil
}

func (c *Client) start(r request, done func([]byte, error)) {
	c.serial = (c.serial + 1) % (1 << 32 / tries)
	id, k := c.serial, &call{request: r}
	_ = k.header.Decode(r.mad) // made here, so it is whole
	k.finish = func(answer []byte, err error) {
		k.timer.Stop()
		delete(c.calls, id)
		done(answer, err)
	}
	c.calls[id] = k
	c.try(id, k)
}

// try gives each try its own transaction ID, so that the kernel refuses none as
// a duplicate. All stay open to the end, since a long table may be on its way.
func (c *Client) try(id uint32, k *call) {
	if k.tries == tries {
		k.finish(nil, errSilent)
		return
	}
	wait := c.options.Timeout << k.tries
	k.header.TID = uint64(id*tries + k.tries)
	k.header.Encode(k.mad)
	k.tries++
	if err := c.port.Send(transport.Packet{Address: k.to, MAD: k.mad, Timeout: c.options.Timeout<<tries - wait}); err != nil {
		k.timer = c.loop.After(0, func() { k.finish(nil, err) })
		return
	}
	k.timer = c.loop.After(wait, func() { c.try(id, k) })
}

// Receive implements transport.Receiver.
func (c *Client) Receive(p transport.Packet) {
	var h mad.Header
	if h.Decode(p.MAD) != nil {
		return
	}
	k := c.calls[uint32(h.TID)/tries]
	switch {
	case k == nil || h.Class != k.header.Class:
	case h.Attribute != k.header.Attribute && k.header.Method != mad.GetMulti: // which PathRecords answer
	case p.Undelivered:
		k.finish(nil, errSilent)
	case h.Method != k.header.Method.Response() || h.Class != mad.ClassSubnAdm && len(p.MAD) < mad.Size:
	case h.Status&mad.StatusBusy != 0: // the next try will ask again
	case h.Status != mad.StatusOK:
		k.finish(nil, h.Status)
	default:
		k.finish(p.MAD, nil)
	}
}

// Fail implements transport.Receiver.
func (c *Client) Fail(err error) { c.fail(err) }

// gsi addresses QP1 of a port.
func gsi(lid mad.LID, sl mad.SL) transport.Address {
	return transport.Address{LID: lid, QP: 1, QKey: transport.GSIQKey, SL: sl}
}
