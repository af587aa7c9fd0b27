package stream

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/weft-fabric/weft/events"
)

// Snapshot is the fabric at a position in the stream, as the events that would build it from nothing.
// They all carry that position and its time.
type Snapshot struct {
	Position events.Position `json:"position"`
	Events   []events.Event  `json:"events"`
}

// PageRequest asks for part of a snapshot. An empty request asks for the start of a recent one.
type PageRequest struct {
	Position events.Position `json:"position,omitzero"`
	Offset   int             `json:"offset,omitzero"`
}

// Page answers a PageRequest with as many events as fit in a message.
type Page struct {
	Snapshot
	Total int    `json:"total"`
	Error string `json:"error,omitzero"`
}

// pageLimit allows for the manager to fold the largest fabric, for several consumers in turn.
const pageLimit = 20 * time.Second

// Snapshot asks the manager for the fabric. Following from its position misses nothing.
func (c *Client) Snapshot(ctx context.Context) (s Snapshot, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		s = Snapshot{}
		for {
			page, err := c.page(ctx, PageRequest{s.Position, len(s.Events)})
			if err != nil {
				return err
			}
			if s = (Snapshot{page.Position, append(s.Events, page.Events...)}); len(s.Events) >= page.Total {
				return nil
			}
		}
	})
	return s, err
}

func (c *Client) page(ctx context.Context, request PageRequest) (page Page, err error) {
	ctx, cancel := context.WithTimeout(ctx, pageLimit)
	defer cancel()
	text, _ := json.Marshal(request)
	reply, err := c.conn.RequestWithContext(ctx, c.fabric.SnapshotSubject(), text)
	if err != nil {
		return page, err
	}
	if err := json.Unmarshal(reply.Data, &page); err != nil {
		return page, final{err}
	}
	if page.Error != "" {
		return page, final{errors.New("the manager has no snapshot to give: " + page.Error)}
	}
	return page, nil
}
