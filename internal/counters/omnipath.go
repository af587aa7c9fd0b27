package counters

import "github.com/weft-fabric/weft/transport/mad"

// ReadingOf takes what an Omni-Path port shares with an InfiniBand one. None of it is narrow enough to stick.
func ReadingOf(p *mad.STLPortCounters) *Reading {
	// A sound link replays packets all the time, and counts that in these two.
	r := &Reading{benign: 1<<mad.LocalLinkIntegrityErrors | 1<<mad.LinkErrorRecoveries}
	for c := range Count {
		if c.STLSelect() != 0 {
			r.wide |= 1 << c
		}
	}
	r.keep(r.wide, p.Values[:Count])
	const wordsInFlit = 8 / WordSize
	r.values[mad.XmitData] *= wordsInFlit
	r.values[mad.RcvData] *= wordsInFlit
	return r
}
