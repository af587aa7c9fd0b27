package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport/bus"
)

// historyFlags say what a manager does with its events.
type historyFlags struct {
	LogMaxAge     span          `help:"Delete history that is older (default: 1y)." placeholder:"AGE"`
	LogMaxSize    size          `help:"Delete the oldest history when the log is larger (default: 2GiB)." placeholder:"SIZE"`
	StreamMaxSize size          `help:"The most that the NATS stream holds (default: 512MiB)." placeholder:"SIZE"`
	FabricName    events.Fabric `help:"The fabric's name in NATS subjects." default:"default" placeholder:"NAME"`

	NATSPort     uint16 `name:"nats-port" help:"The embedded NATS server's port on loopback (default: the one it had)." placeholder:"PORT"`
	NATSURL      string `name:"nats-url" help:"Publish to these NATS servers instead of an embedded one." env:"WEFT_NATS_URL" placeholder:"URL,..."`
	NATSCreds    string `name:"nats-creds" help:"Credentials for those servers." placeholder:"FILE"`
	NATSCA       string `name:"nats-ca" help:"The authority that signed their certificates." placeholder:"FILE"`
	NATSCert     string `name:"nats-cert" help:"A client certificate." placeholder:"FILE"`
	NATSKey      string `name:"nats-key" help:"Its key." placeholder:"FILE"`
	NATSReplicas uint8  `name:"nats-replicas" help:"Copies of a new stream (default: 3 on a cluster)." placeholder:"N"`

	NATSControl      bool   `name:"nats-control" help:"Take commands over NATS, in an account apart from the stream's."`
	NATSControlURL   string `name:"nats-control-url" help:"The outside servers again, with a user of that account." env:"WEFT_NATS_CONTROL_URL" placeholder:"URL,..."`
	NATSControlCreds string `name:"nats-control-creds" help:"Or credentials for that account." placeholder:"FILE"`
}

func (f historyFlags) store() store.Options {
	return store.Options{MaxAge: time.Duration(f.LogMaxAge), MaxBytes: int64(f.LogMaxSize)}
}

func (f historyFlags) bus() bus.Options {
	return bus.Options{
		Fabric: f.FabricName, MaxBytes: int64(f.StreamMaxSize), Port: int(f.NATSPort),
		Control: bus.Control{On: f.NATSControl, URL: f.NATSControlURL, Credentials: f.NATSControlCreds},
		Outside: bus.Outside{
			URL: f.NATSURL, Credentials: f.NATSCreds, CA: f.NATSCA, Cert: f.NATSCert, Key: f.NATSKey, Replicas: int(f.NATSReplicas),
		},
	}
}

// span and size refuse small values, which would delete history because of a slip such as 6m for six months.
type (
	span time.Duration
	size int64
)

func (s *span) UnmarshalText(text []byte) error {
	d, err := history.ParseSpan(string(text))
	if *s = span(d); err == nil && d < time.Hour {
		return fmt.Errorf("%s is less than an hour: write it like 180d or 1y", text)
	}
	return err
}

func (s *size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if *s = size(n); err != nil || n < humanize.MByte || n > humanize.PiByte {
		return fmt.Errorf("%q is not a size from 1MB to 1PiB: write it like 500MB or 2GiB", text)
	}
	return nil
}
