package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/nats-io/nats.go"
)

// Outside is a NATS server or cluster, with JetStream, that the site runs.
type Outside struct {
	URL         string // several may be joined by commas; each may hold a user and password, or a token
	Credentials string // a .creds file
	CA          string // certificates to trust, in place of the system's
	Cert, Key   string // the client's certificate
	Replicas    int    // by default 3 in a cluster, or else 1
}

func (o Outside) validate() error {
	if o.URL == "" && o != (Outside{}) {
		return errors.New("credentials, certificates and replicas are for an outside NATS server: give its URL too")
	}
	if (o.Cert == "") != (o.Key == "") {
		return errors.New("a NATS client certificate and its key go together: give both")
	}
	for _, path := range [...]string{o.Credentials, o.CA, o.Cert, o.Key} {
		if _, err := os.ReadFile(path); path != "" && err != nil {
			return fmt.Errorf("cannot read a file for the NATS server: %w", err)
		}
	}
	_, err := o.servers()
	return err
}

// servers lists the URLs without their secrets.
func (o Outside) servers() (all []string, err error) {
	for text := range strings.FieldsFuncSeq(o.URL, func(r rune) bool { return r == ',' || r == ' ' }) {
		u, err := url.Parse(text)
		if err != nil || u.Host == "" {
			// The text is not shown, as it may hold a password.
			return nil, fmt.Errorf("NATS URL %d is malformed: write it like tls://nats1.example:4222", len(all)+1)
		}
		all = append(all, u.Scheme+"://"+u.Host)
	}
	return all, nil
}

func (o Outside) redacted() string {
	all, _ := o.servers()
	return strings.Join(all, ",")
}

func (o Outside) connect(ctx context.Context, options ...nats.Option) (link, error) {
	options = append(options, nats.SetCustomDialer(dialer{ctx}), nats.SkipHostLookup(), nats.FlusherTimeout(answerLimit), nats.PingInterval(answerLimit))
	if o.Credentials != "" {
		options = append(options, nats.UserCredentials(o.Credentials))
	}
	if o.CA != "" {
		options = append(options, nats.RootCAs(o.CA))
	}
	if o.Cert != "" {
		options = append(options, nats.ClientCert(o.Cert, o.Key))
	}
	conn, err := nats.Connect(o.URL, options...)
	if err != nil {
		return link{}, fmt.Errorf("cannot connect: %w", err)
	}
	return link{conn: conn, url: o.redacted(), close: conn.Close}, nil
}

func (b *Bus) connectOutside(ctx context.Context, options ...nats.Option) (link, error) {
	l, err := b.options.Outside.connect(ctx, options...)
	l.control = b.connectControl
	return l, err
}

// Dial connects for reading. The connection ends with ctx.
func (o Outside) Dial(ctx context.Context) (*nats.Conn, error) {
	l, err := o.connect(ctx, nats.Name("weft standby"), nats.NoReconnect())
	return l.conn, err
}

// replicas is how many copies a new stream gets.
func (o Outside) replicas(conn *nats.Conn) int {
	if conn.ConnectedClusterName() != "" {
		return cmp.Or(o.Replicas, 3)
	}
	return cmp.Or(o.Replicas, 1)
}

// dialer makes connections that end with ctx, so that a silent server cannot hold up Close.
type dialer struct{ ctx context.Context }

func (d dialer) Dial(network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: answerLimit}).DialContext(d.ctx, network, address)
	if err == nil {
		context.AfterFunc(d.ctx, func() { _ = conn.Close() })
	}
	return conn, err
}
