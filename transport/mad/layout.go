package mad

// A cursor walks an attribute's fields in wire order, reading or writing each,
// so that a layout is written down once and serves both directions.
type cursor struct {
	wire    []byte
	bit     uint
	writing bool
}

func reader(b []byte) *cursor { return &cursor{wire: b} }
func writer(b []byte) *cursor { return &cursor{wire: b, writing: true} }

type unsigned interface {
	~uint8 | ~uint16 | ~uint32 | ~uint64
}

// field moves a big-endian number of the given width in bits.
func field[T unsigned](c *cursor, v *T, width uint) {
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
	field(c, &bit, 1)
	*v = bit == 1
}

// octets moves an array.
func (c *cursor) octets(v []byte) {
	for i := range v {
		field(c, &v[i], 8)
	}
}

// reserved passes over bits that are sent as zero and ignored on receipt.
func (c *cursor) reserved(width uint) {
	var zero uint64
	field(c, &zero, width)
}

// next steps over as much of a field as lies in the current byte.
func (c *cursor) next(width uint) (index, shift, taken uint) {
	index, room := c.bit/8, 8-c.bit%8
	taken = min(width, room)
	c.bit += taken
	return index, room - taken, taken
}

func (c *cursor) get(width uint) (v uint64) {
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
	for width > 0 {
		i, shift, n := c.next(width)
		width -= n
		if mask := byte(1<<n-1) << shift; i < uint(len(c.wire)) {
			c.wire[i] = c.wire[i]&^mask | byte(v>>width)<<shift&mask
		}
	}
}
