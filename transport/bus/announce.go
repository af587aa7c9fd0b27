package bus

import (
	"context"
	"errors"
	"time"
)

// Announce publishes a rule's message, which the stream does not keep, once there is a server. It is for any goroutine.
func (b *Bus) Announce(ctx context.Context, topic string, message []byte) error {
	for {
		if conn := b.conn.Load(); conn != nil {
			if err := conn.Publish(b.options.Fabric.RuleSubject(topic), message); err != nil {
				return err
			}
			return conn.FlushWithContext(ctx)
		}
		select {
		case <-ctx.Done():
			return errors.New("NATS is out of reach: see `weft status`")
		case <-time.After(firstRetry):
		}
	}
}
