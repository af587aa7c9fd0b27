package sim

import "github.com/weft-fabric/weft/transport/mad"

// stlService is the performance agent, asked in Omni-Path's format. It counts nothing by lane, and quotes no bad packet.
func (f *Fabric) stlService(r request) mad.Status {
	switch {
	case r.Class != mad.ClassPerf, r.set != (r.Attribute == mad.AttrClearPortStatus) && r.Attribute != mad.AttrErrorInfo:
		return mad.StatusBadAttribute
	case r.pkey != mad.FullManagementPKey && !r.in.end().hasLID(r.source):
		return mad.StatusBadValue
	}
	switch r.Attribute {
	case mad.AttrClassPortInfo:
		// Its first eight bytes are InfiniBand's, and the rest is for redirection and traps.
		const size = 80
		data := r.resize(mad.HeaderSize, size)
		clear(data)
		mad.EncodeRecord(data, &mad.ClassPortInfo{BaseVersion: mad.STLVersion, ClassVersion: mad.STLVersion, RespTimeValue: 18})
		return mad.StatusOK
	case mad.AttrPortStatus:
		var asked mad.STLPortCounters
		asked.Decode(r.Attribute, r.data)
		p := r.target(uint32(asked.Port))
		if p == nil || mad.STLCount(r.Modifier) != 1 {
			return mad.StatusBadValue
		}
		return r.report([]*port{p}, 0, asked.Lanes)
	case mad.AttrDataPortCounters, mad.AttrErrorPortCounters, mad.AttrErrorInfo, mad.AttrClearPortStatus:
		return r.selectedCounters()
	}
	return mad.StatusBadAttribute
}

func (r request) selectedCounters() mad.Status {
	var selection mad.PortSelection
	var ports []*port
	selection.Decode(r.data)
	for num := range uint32(mad.MaxPorts + 1) {
		if selection.Has(uint8(num)) {
			if r.node.port(num) == nil {
				return mad.StatusBadValue
			}
			ports = append(ports, r.node.port(num))
		}
	}
	if r.Attribute != mad.AttrClearPortStatus {
		if len(ports) != mad.STLCount(r.Modifier) {
			return mad.StatusBlocksInconsistent
		}
		return r.report(ports, mad.PortSelectionSize, selection.Select)
	}
	for _, p := range ports {
		for c := range len(tally{}) {
			if p.tally != nil && selection.Select&mad.Counter(c).STLSelect() != 0 {
				p.tally[c] = 0
			}
		}
	}
	return mad.StatusOK
}

// report puts the counters of some ports in the response, after the part of the request that it keeps.
func (r request) report(ports []*port, kept int, lanes uint32) mad.Status {
	const excellent = 5
	size := mad.STLPortCountersSize(r.Attribute, lanes)
	if mad.HeaderSize+kept+len(ports)*size > mad.MaxSize {
		return mad.StatusRequestTooLarge
	}
	data := r.resize(mad.HeaderSize, kept+len(ports)*size)[kept:]
	clear(data)
	for i, p := range ports {
		counters := mad.STLPortCounters{Port: p.num, Lanes: lanes}
		if p.info.State > mad.PortDown {
			counters.LinkQuality = excellent
		}
		p.count(0, 0)
		for c, v := range p.tally {
			if counters.Values[c] = min(v, mad.Counter(c).STLMax()); mad.Counter(c).IsSTLError() {
				counters.ErrorSummary += v
			}
		}
		counters.Values[mad.XmitData] /= 2 // from words to flits
		counters.Values[mad.RcvData] /= 2
		counters.Encode(r.Attribute, data[i*size:])
	}
	return mad.StatusOK
}
