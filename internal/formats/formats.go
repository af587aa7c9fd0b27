// Package formats reads and writes the files in which InfiniBand tools describe a fabric.
package formats

import (
	"fmt"
	"io"
	"os"

	"github.com/weft-fabric/weft/internal/fabric"
)

// Model is a fabric with what only files say about it.
type Model struct {
	*fabric.Fabric
	Flaws []Flaw
}

// Flaw is a fault of the fabric that a file shows and the model cannot hold.
type Flaw struct {
	Kind string
	Text string
}

// The kinds of flaw.
const (
	DuplicateGUID = "duplicate-guid"
	DuplicateLID  = "duplicate-lid"
	InvalidLID    = "invalid-lid"
)

func (m *Model) flaw(kind, format string, args ...any) {
	m.Flaws = append(m.Flaws, Flaw{kind, fmt.Sprintf(format, args...)})
}

// ReadFile reads the fabric that a file describes. Its first node gets NodeID 1.
func ReadFile(path string) (*fabric.Fabric, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	f, err := Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// Read is ReadFile for a stream.
func Read(r io.Reader) (*fabric.Fabric, error) {
	s, b := newScanner(r), &Builder{}
	if readIBNetDiscover(s, b); s.err != nil {
		return nil, s.err
	}
	m, err := b.Build()
	if err != nil {
		return nil, err
	}
	return m.Fabric, nil
}
