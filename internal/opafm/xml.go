package opafm

import (
	"encoding/xml"
	"errors"
	"io"
	"regexp"
	"strings"
	"unicode"

	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/migrate"
)

const (
	maxDepth = 32
	maxName  = 64 // of a tag, and as in opa-fm of a section

	// The most tags in a file. A fabric of 48,000 hosts needs fewer.
	maxSettings = 1 << 18
	maxTopology = 1 << 21
)

// element is a setting, or a section of them. The methods that only read take nil for one that is absent.
type element struct {
	tag, text string
	line      int
	children  []*element

	// A fate that a section has is that of all it holds.
	fate migrate.Fate
	note string
}

var startsAsXML = regexp.MustCompile(`(?i)^\s*<|(?m)^\s*<(\?xml|Config>)`)

// Recognise reports whether a text is XML, as opafm.xml is and opensm.conf is not.
func Recognise(text string) bool { return startsAsXML.MatchString(text) }

// parse returns the one element at the top of a file. Text around it is a banner.
func parse(path, text string, maxTags int) (*element, error) {
	start := max(strings.Index(text, "<?xml"), 0)
	banner, decoder := strings.Count(text[:start], "\n"), xml.NewDecoder(strings.NewReader(strings.ToValidUTF8(text[start:], "\ufffd")))
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	open, count := []*element{{}}, 0
	var content []byte
	for {
		token, err := decoder.Token()
		line, _ := decoder.InputPos()
		at, top := formats.Origin{Path: path, Line: banner + line}, open[len(open)-1]
		switch syntax, malformed := errors.AsType[*xml.SyntaxError](err); {
		case malformed:
			return nil, at.Errorf("%s: is the file cut off, or a tag or a comment left open?", syntax.Msg)
		case errors.Is(err, io.EOF) && len(top.children) == 1:
			return top.children[0], nil
		case errors.Is(err, io.EOF):
			return nil, at.Errorf("the file has %d sections at its top, and should have one", len(top.children))
		case err != nil:
			return nil, at.Errorf("%w", err)
		}
		switch token := token.(type) {
		case xml.StartElement:
			if count++; count > maxTags || len(open) > maxDepth || len(token.Name.Local) > maxName {
				return nil, at.Errorf("no fabric needs over %d tags, over %d within each other, or one of over %d letters", maxTags, maxDepth, maxName)
			}
			e := &element{tag: token.Name.Local, line: at.Line}
			top.children, open, content = append(top.children, e), append(open, e), content[:0]
		case xml.CharData:
			content = append(content, token...)
		case xml.EndElement:
			if open = open[:len(open)-1]; top.children == nil {
				top.text = oneLine(string(content))
			}
		}
	}
}

// oneLine keeps a value from leaving its line of a report.
func oneLine(text string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text))
}

func (e *element) is(tag string) bool { return e != nil && strings.EqualFold(e.tag, tag) }

func (e *element) says(word string) bool { return strings.EqualFold(e.value(), word) }

func (e *element) value() string {
	if e == nil {
		return ""
	}
	return e.text
}

// all lists the elements that a path such as Sm/Multicast leads to.
func (e *element) all(path string) (found []*element) {
	if e == nil {
		return nil
	}
	tag, rest, deeper := strings.Cut(path, "/")
	for _, child := range e.children {
		if child.is(tag) && deeper {
			found = append(found, child.all(rest)...)
		} else if child.is(tag) {
			found = append(found, child)
		}
	}
	return found
}

// get returns the setting that is in force in a section.
func (e *element) get(path string) *element { return latest(e.all(path)) }

// latest returns the last of some settings. The others are overridden.
func latest(settings []*element) *element {
	if len(settings) == 0 {
		return nil
	}
	last := settings[len(settings)-1]
	for _, e := range settings[:len(settings)-1] {
		e.dismiss("line %d overrides it", last.line)
	}
	return last
}
