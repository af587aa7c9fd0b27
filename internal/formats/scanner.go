package formats

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

const maxLine = 64 << 10

// scanner gives every reader its lines, trimmed and never empty. It keeps the
// first error and then yields no more, so readers convert fields without checking each.
type scanner struct {
	source *bufio.Scanner
	text   string
	line   int
	again  bool // yield text once more
	err    error
}

func newScanner(r io.Reader) *scanner {
	source := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	source.Buffer(make([]byte, maxLine), maxLine)
	return &scanner{source: source}
}

func (s *scanner) lines() iter.Seq[string] {
	return func(yield func(string) bool) {
		for s.next() && yield(s.text) {
		}
	}
}

func (s *scanner) next() bool {
	if s.again {
		s.again = false
		return true
	}
	for s.err == nil && s.source.Scan() {
		s.line++
		if s.text = strings.TrimSpace(s.source.Text()); s.text != "" {
			return true
		}
	}
	if err := s.source.Err(); errors.Is(err, bufio.ErrTooLong) {
		s.failAt(s.line+1, "it is longer than %d bytes, which no line of a fabric file is", maxLine)
	} else if s.err == nil {
		s.err = err
	}
	return false
}

func (s *scanner) failAt(line int, format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf("line %d: %w", line, fmt.Errorf(format, args...))
	}
}

func (s *scanner) fail(format string, args ...any) { s.failAt(s.line, format, args...) }

func (s *scanner) check(err error) {
	if err != nil {
		s.fail("%w", err)
	}
}

// garbled refuses a line that starts as one of the format's own and does not end as one.
func (s *scanner) garbled(example string) {
	s.fail("%.80q is cut off or damaged: expected a line like %s", s.text, example)
}

// number reads digits in the given base, after 0x if it is 16. An absent field is zero.
func (s *scanner) number(what, digits string, base int, most uint64) uint64 {
	if digits == "" {
		return 0
	}
	bare := digits
	if base == 16 && len(bare) > 2 && bare[0] == '0' && bare[1]|0x20 == 'x' {
		bare = bare[2:]
	}
	v, err := strconv.ParseUint(bare, base, 64)
	if err != nil || v > most {
		s.fail("%.40q is not a valid %s: expected a number up to %d", digits, what, most)
		return 0
	}
	return v
}

func (s *scanner) guid(digits string) mad.GUID {
	return mad.GUID(s.number("GUID", digits, 16, 1<<64-1))
}

func (s *scanner) lid(digits string, base int) mad.LID {
	return mad.LID(s.number("LID", digits, base, uint64(mad.PermissiveLID)))
}

func (s *scanner) port(digits string, base int) uint8 {
	return uint8(s.number("port number", digits, base, mad.MaxPorts))
}

// signal reads a width such as 4x, and a speed by name or in Gb/s a lane.
// Tools print placeholders for values newer than they are; those stay unknown.
func signal(width, speed string) (s events.Signal) {
	for _, w := range [...]mad.Width{mad.Width1x, mad.Width2x, mad.Width4x, mad.Width8x, mad.Width12x} {
		if strings.EqualFold(width, w.String()) {
			s.Width = w
		}
	}
	for v := mad.XDR; v >= mad.SDR; v-- { // downward, so that 10 is QDR and not FDR10
		if strings.EqualFold(speed, v.String()) || speed != "" && speed[0] <= '9' && speed == gbps(v) {
			s.Speed = v
		}
	}
	return s
}

func gbps(s mad.Speed) string { return strconv.FormatFloat(float64(s.Mbps())/1000, 'f', -1, 64) }
