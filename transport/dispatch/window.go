package dispatch

import "time"

const minWindow = 4

// window is how many first tries may be under way. VL15 has no flow control, so
// the only sign of too many is loss: it doubles each round trip until the first,
// then gains one a round trip and loses a quarter for each.
type window struct {
	size, limit float64
	shrunk      time.Time
	used        int
}

func newWindow(limit int) window {
	return window{size: float64(min(minWindow, limit)), limit: float64(limit)}
}

func (w *window) open() bool { return w.used < int(w.size) }

func (w *window) succeeded() {
	step := 1.0
	if !w.shrunk.IsZero() {
		step /= w.size
	}
	w.size = min(w.size+step, w.limit)
}

// lost takes a burst of losses as one: those sent before the last shrinking are old news.
func (w *window) lost(sent, now time.Time) {
	if sent.After(w.shrunk) {
		w.size, w.shrunk = max(w.size*3/4, min(minWindow, w.limit)), now
	}
}
