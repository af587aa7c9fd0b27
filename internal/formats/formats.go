// Package formats reads and writes the files in which InfiniBand tools describe
// a fabric, its tables and its cabling. A file is recognised by its content.
package formats

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// A reader takes the lines of one format from one file.
type reader interface {
	// read reports whether the line is one of the format's, sound or not.
	read(line string) bool
	// end follows the last line.
	end()
}

type format struct {
	name  string
	start *regexp.Regexp // a line that shows the format
	open  func(*scanner, *Files) reader
}

// Files is what a set of files says.
type Files struct {
	Sources []Source
	Plan    []Cable // of cabling plans
	Tables

	drafts  []*Builder
	designs []*design
	library library
	names   map[mad.GUID]string
}

// Source is a file that was read.
type Source struct {
	Path   string `json:"path"`
	Format string `json:"format"`
}

// ReadFile reads the fabric that a file or a folder describes. Its first node gets NodeID 1.
func ReadFile(path string) (*fabric.Fabric, error) {
	files, err := Load(path)
	if err != nil {
		return nil, err
	}
	m, err := files.Model()
	if err != nil {
		return nil, err
	}
	return m.Fabric, nil
}

// Load reads files, and the files in folders. Each file that is named must be
// of a known format; in a folder, those that are not are passed over.
func Load(paths ...string) (*Files, error) {
	f := &Files{}
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		if info.IsDir() {
			f.library.folders = append(f.library.folders, path)
			err = f.loadFolder(path)
		} else {
			f.library.folders = append(f.library.folders, filepath.Dir(path))
			err = f.loadFile(path, false)
		}
		if err != nil {
			return nil, err
		}
	}
	return f, f.finish(paths)
}

// finish builds the designs, which waited for all system definitions, and refuses a path that gave nothing.
func (f *Files) finish(paths []string) error {
	for _, d := range f.designs {
		if err := d.expand(f); err != nil {
			return err
		}
	}
	for _, path := range paths {
		if !slices.ContainsFunc(f.Sources, func(s Source) bool { return s.Path == path || filepath.Dir(s.Path) == filepath.Clean(path) }) {
			return fmt.Errorf("%s holds nothing that Weft reads: expected the output of ibnetdiscover, ibroute or dump_lfts, "+
				"OpenSM's dump files, a .topo file, a cable list, a cabling plan or a node name map", path)
		}
	}
	return nil
}

func (f *Files) loadFolder(path string) error {
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if err := f.loadFile(name, true); err != nil {
			return err
		}
	}
	return nil
}

func (f *Files) loadFile(path string, optional bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// OpenSM leaves this dump empty until a group has members. Any other empty file is a failed export.
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() == 0 && strings.HasSuffix(path, "mcfdbs") {
		f.Sources = append(f.Sources, Source{path, "multicast tables"})
	}
	return f.read(path, file, optional)
}

// maxBanner is how many foreign lines an optional file may start with. Logs share folders with dumps.
const maxBanner = 1000

// read offers each line to the formats, so one saved terminal may hold several.
// Lines that none takes are banners, prompts and progress.
func (f *Files) read(path string, r io.Reader, optional bool) error {
	formats := []format{
		{"forwarding tables", unicastStart, openUnicast},
		{"multicast tables", multicastStart, openMulticast},
		{"path SLs", pathSLStart, openPathSLs},
		{"SL-to-VL tables", slToVLStart, openSLToVL},
		{"ibnetdiscover", netStart, openNet},
		{"ibnetdiscover -p", portsStart, openPorts},
		{"subnet.lst", listStart, openList},
		{"node name map", nameLine, openNames},
		{"system definition", ibnlStart, openIBNL},
		{"cabling plan", planStart, openPlan},
	}
	s, readers := newScanner(path, r), make([]reader, len(formats))
	var last reader
	offer := func(line string) bool {
		for i, format := range formats {
			if readers[i] == nil && format.start.MatchString(line) {
				readers[i] = format.open(s, f)
				f.Sources = append(f.Sources, Source{path, format.name})
			}
			if readers[i] != nil && readers[i] != last && readers[i].read(line) {
				last = readers[i]
				return true
			}
		}
		return false
	}
	design := &design{scanner: s} // last, since its lines look much like prose
	for foreign := 0; s.next(); {
		if last != nil && last.read(s.text) || offer(s.text) || design.read(s.text) || strings.HasPrefix(s.text, "DR path") {
			continue
		}
		if foreign++; optional && foreign > maxBanner && last == nil && !design.certain {
			return nil
		}
	}
	if optional && last == nil && !design.certain && errors.Is(s.source.Err(), bufio.ErrTooLong) {
		return nil
	}
	for _, r := range readers {
		if r != nil && s.err == nil {
			r.end()
		}
	}
	if design.certain || last == nil {
		f.designs = append(f.designs, design)
	}
	return s.err
}

func (f *Files) draft(s *scanner) *Builder {
	b := &Builder{path: s.Path}
	f.drafts = append(f.drafts, b)
	return b
}

// Model returns the fabric that the files describe, with their names and tables.
// Beside a fabric as it was discovered, a design is only a plan: see Design.
func (f *Files) Model() (*Model, error) {
	m, err := f.build(false)
	if m == nil && err == nil {
		m, err = f.build(true)
	}
	if err != nil {
		return nil, err
	}
	if m == nil {
		return nil, fmt.Errorf("%s (%s) does not describe a fabric: also give ibnetdiscover's output, a subnet.lst or a .topo file",
			f.Sources[0].Path, f.Sources[0].Format)
	}
	return m, f.Apply(m)
}

// Design returns the fabric of a .topo file or a cable list, or nil.
func (f *Files) Design() (*Model, error) { return f.build(true) }

// Discovered reports whether one of the files tells of a fabric as it was found.
func (f *Files) Discovered() bool {
	return slices.ContainsFunc(f.drafts, func(b *Builder) bool { return !b.design })
}

func (f *Files) build(design bool) (*Model, error) {
	var only *Builder
	for _, b := range f.drafts {
		switch {
		case b.design != design:
		case only != nil:
			return nil, fmt.Errorf("%s and %s each describe a fabric: give one at a time, or compare them with weft diff", only.path, b.path)
		default:
			only = b
		}
	}
	if only == nil {
		return nil, nil
	}
	return only.Build()
}
