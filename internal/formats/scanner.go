package formats

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

const maxLine = 64 << 10

// Origin is a line of a file.
type Origin struct {
	Path string
	Line int
}

func (o Origin) String() string { return fmt.Sprintf("%s, line %d", o.Path, o.Line) }

// Errorf makes an error that points at the line.
func (o Origin) Errorf(format string, args ...any) error {
	return fmt.Errorf("%v: %w", o, fmt.Errorf(format, args...))
}

// scanner gives every reader its lines, trimmed and never empty. It keeps the
// first error and then yields no more, so readers convert fields without checking each.
type scanner struct {
	Origin // of text
	text   string
	raw    string // text, untrimmed
	block  string // the lines after it
	source *bufio.Scanner
	read   int // lines, with the empty ones
	err    error
}

func newScanner(path string, r io.Reader) *scanner {
	source := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	source.Buffer(make([]byte, maxLine), maxLine)
	source.Split(wholeLines)
	return &scanner{Origin: Origin{Path: path}, source: source}
}

// wholeLines yields all the lines that are at hand at once, since a dump has millions.
func wholeLines(data []byte, atEOF bool) (int, []byte, error) {
	end := bytes.LastIndexByte(data, '\n') + 1
	switch {
	case atEOF && len(data) > 0:
		end = len(data)
	case end == 0 && len(data) > 0:
		end = bytes.LastIndexByte(data[:len(data)-1], '\r') + 1
	}
	if end == 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}

// debris is what terminals and web pages leave in text. A lone carriage return, as after a progress report, ends a line.
var debris = []struct {
	mark    string
	pattern *regexp.Regexp
	clean   string
}{
	{"\r", regexp.MustCompile(`\r+\n?`), "\n"},
	{"\x1b", regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`), ""},
	{"\u00a0", regexp.MustCompile(`\x{a0}`), " "},
}

func tidy(text string) string {
	for _, d := range debris {
		if strings.Contains(text, d.mark) {
			text = d.pattern.ReplaceAllLiteralString(text, d.clean)
		}
	}
	return text
}

func (s *scanner) next() bool {
	for s.err == nil && (s.block != "" || s.source.Scan()) {
		if s.block == "" {
			s.block = tidy(s.source.Text())
		}
		s.raw, s.block, _ = strings.Cut(s.block, "\n")
		s.read++
		if text := strings.TrimSpace(s.raw); text != "" {
			s.text, s.Line = text, s.read
			return true
		}
	}
	if err := s.source.Err(); errors.Is(err, bufio.ErrTooLong) {
		s.failAt(s.read+1, "it is longer than %d bytes, which no line of a fabric file is", maxLine)
	} else if s.err == nil {
		s.err = err
	}
	return false
}

func (s *scanner) failAt(line int, format string, args ...any) {
	if s.err == nil {
		s.err = Origin{s.Path, line}.Errorf(format, args...)
	}
}

func (s *scanner) fail(format string, args ...any) { s.failAt(s.Line, format, args...) }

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
	if base == 16 && hasHexPrefix(bare) {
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

func hasHexPrefix(text string) bool { return len(text) >= 2 && text[0] == '0' && text[1]|0x20 == 'x' }
