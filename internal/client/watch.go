package client

import (
	"context"
	"fmt"
	"time"
)

// WatchTargets looks for targets at every tick until ctx ends, and tells changed
// of each answer or failure that differs from the last. It asks the port for
// its subnet manager each time, so it follows a handover, and outlasts a gap.
func (c *Client) WatchTargets(ctx context.Context, ticks <-chan time.Time, changed func(*Targets, error) error) error {
	for last := ""; ; {
		targets, err := c.Targets(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if c.failed.Err() != nil {
			return context.Cause(c.failed)
		}
		if now := fmt.Sprint(targets, err); now != last {
			last = now
			if err := changed(targets, err); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
	}
}
