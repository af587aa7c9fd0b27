package sa

import (
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// A scale orders the codes of an MTU, a rate or a lifetime.
type scale[T ~uint8] struct {
	size  func(T) int // 0 for a code that means nothing
	below func(T) T
}

var (
	mtus = scale[mad.MTU]{
		size:  func(m mad.MTU) int { return int(m) * btoi(m <= mad.MTU10240) },
		below: func(m mad.MTU) mad.MTU { return m - 1 },
	}
	rates = scale[mad.Rate]{
		size:  mad.Rate.Mbps,
		below: func(r mad.Rate) mad.Rate { return mad.RateOf(r.Mbps() - 1) },
	}
	lives = scale[uint8]{
		size:  func(l uint8) int { return int(l + 1) },
		below: func(l uint8) uint8 { return l - 1 },
	}
)

func btoi(b bool) int {
	if b {
		return 1
	}
	return 0
}

// given is v if its component counts, or else zero.
func given[T any](mask, component mad.Mask, v T) (zero T) {
	if mask.Has(component) {
		return v
	}
	return zero
}

// bound is what a request asks of a value whose selector is the given
// component. Without both selector and value it asks nothing.
func bound[T ~uint8](mask, selector mad.Mask, s mad.Selected[T]) mad.Selected[T] {
	if !mask.Has(selector | selector<<1) {
		return mad.Selected[T]{Selector: mad.Best}
	}
	return s
}

func (s scale[T]) valid(want mad.Selected[T]) bool {
	return want.Selector == mad.Best || s.size(want.Value) > 0
}

// fit returns the largest value, up to most, that is as wanted.
func (s scale[T]) fit(want mad.Selected[T], most T) (v T, ok bool) {
	switch limit, asked := s.size(most), s.size(want.Value); {
	case want.Selector == mad.GreaterThan:
		return most, limit > asked
	case want.Selector == mad.Exactly:
		return want.Value, limit >= asked
	case want.Selector == mad.LessThan && limit >= asked:
		most = s.below(want.Value)
	}
	return most, s.size(most) > 0
}

// suits reports whether v itself is as wanted.
func (s scale[T]) suits(want mad.Selected[T], v T) bool {
	got, ok := s.fit(want, v)
	return ok && got == v
}

// bounds is what a request asks of a path or a group.
type bounds struct {
	mtu  mad.Selected[mad.MTU]
	rate mad.Selected[mad.Rate]
	life mad.Selected[uint8]
}

func (b bounds) valid(d mad.Dialect) bool {
	return mtus.valid(b.mtu) && rates.valid(b.rate) && (b.mtu.Selector == mad.Best || b.mtu.Value <= largestMTU[d])
}

var largestMTU = [...]mad.MTU{mad.InfiniBand: mad.MTU4096, mad.OmniPath: mad.MTU10240}

// staticMbps is a link's rate as records name it. Omni-Path's drivers know four of theirs by a faster one of InfiniBand's.
func staticMbps(s events.Signal) int {
	mbps := s.Mbps()
	if s.Speed >= mad.Speed12G {
		for _, named := range [...]int{14_000, 25_000, 40_000, 56_000, 80_000} {
			if mbps <= named && mbps > 0 {
				return named
			}
		}
	}
	return mbps
}

func (b bounds) suit(g *events.Group) bool {
	return mtus.suits(b.mtu, g.MTU) && rates.suits(b.rate, g.Rate) && lives.suits(b.life, g.PacketLife)
}
