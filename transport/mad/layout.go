package mad

import "encoding/binary"

// A cursor walks an attribute's fields in wire order, reading or writing each,
// so that a layout is written down once and serves both directions.
type cursor struct {
	wire    []byte
	bit     uint
	writing bool
	stl     bool    // for a record that has a layout in each dialect
	spans   *[]span // if set, collects where each component lies
}

// A span is the bits of one component: one step of a layout. Reserved bits
// take a place in a component mask too, but their span is empty.
type span struct{ first, width uint }

func (c *cursor) component(width uint) {
	if c.spans != nil {
		*c.spans = append(*c.spans, span{c.bit, width})
	}
}

func reader(b []byte) *cursor { return &cursor{wire: b} }
func writer(b []byte) *cursor { return &cursor{wire: b, writing: true} }

type unsigned interface {
	~uint8 | ~uint16 | ~uint32 | ~uint64
}

// field moves a big-endian number of the given width in bits.
func field[T unsigned](c *cursor, v *T, width uint) {
	c.component(width)
	if c.writing {
		c.put(uint64(*v), width)
	} else {
		*v = T(c.get(width))
	}
}

// flag moves one bit.
func (c *cursor) flag(v *bool) {
	var bit uint8
	if *v {
		bit = 1
	}
	if field(c, &bit, 1); !c.writing {
		*v = bit == 1
	}
}

// each moves an array in which every element is a component.
func each[T unsigned](c *cursor, v []T, width uint) {
	for i := range v {
		field(c, &v[i], width)
	}
}

// octets moves an array of bytes that starts on a byte and is one component.
func (c *cursor) octets(v []byte) {
	c.component(uint(len(v)) * 8)
	rest := c.wire[min(c.bit/8, uint(len(c.wire))):]
	if c.writing {
		copy(rest, v)
	} else {
		clear(v[copy(v, rest):])
	}
	c.bit += uint(len(v)) * 8
}

// reserved passes over bits that are sent as zero and ignored on receipt.
func (c *cursor) reserved(width uint) {
	if c.component(0); c.writing {
		c.put(0, width)
	} else {
		c.bit += width
	}
}

// word steps over a field that lies within the next eight bytes, if it does.
func (c *cursor) word(width uint) (word []byte, shift uint) {
	index, end := c.bit/8, c.bit%8+width
	if end > 64 || index+8 > uint(len(c.wire)) {
		return nil, 0
	}
	c.bit += width
	return c.wire[index:], 64 - end
}

// next steps over as much of a field as lies in the current byte.
func (c *cursor) next(width uint) (index, shift, taken uint) {
	index, room := c.bit/8, 8-c.bit%8
	taken = min(width, room)
	c.bit += taken
	return index, room - taken, taken
}

func (c *cursor) get(width uint) (v uint64) {
	if word, shift := c.word(width); word != nil {
		return binary.BigEndian.Uint64(word) >> shift & (1<<width - 1)
	}
	for width > 0 {
		i, shift, n := c.next(width)
		v, width = v<<n, width-n
		if i < uint(len(c.wire)) {
			v |= uint64(c.wire[i] >> shift & (1<<n - 1))
		}
	}
	return v
}

func (c *cursor) put(v uint64, width uint) {
	if word, shift := c.word(width); word != nil {
		mask := uint64(1<<width-1) << shift
		binary.BigEndian.PutUint64(word, binary.BigEndian.Uint64(word)&^mask|v<<shift&mask)
		return
	}
	for width > 0 {
		i, shift, n := c.next(width)
		width -= n
		if mask := byte(1<<n-1) << shift; i < uint(len(c.wire)) {
			c.wire[i] = c.wire[i]&^mask | byte(v>>width)<<shift&mask
		}
	}
}
