// Package migrate is what the readers of other managers' configurations have in common.
package migrate

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// Fate is what became of an option.
type Fate string

// The fates.
const (
	Carried     Fate = "carried over"
	Needless    Fate = "needless"
	Unsupported Fate = "unsupported"
)

// Option is a setting of the other manager. The value of a key is left out.
type Option struct {
	Line  int    `json:"line"` // zero for one that the file leaves to its default
	Name  string `json:"name"`
	Value string `json:"value"`
	Fate  Fate   `json:"fate"`
	Note  string `json:"note"`
}

// Result is another manager's configuration in Weft's terms.
type Result struct {
	Manager string
	Flags   map[string]string
	Spec    policy.Spec
	Keys    map[string]mad.Key // by the file that Spec names
	Plan    string             // the text of the cabling plan that Spec names
	Options []*Option
}

// New starts the result for a manager.
func New(manager string) Result {
	return Result{Manager: manager, Flags: map[string]string{}, Keys: map[string]mad.Key{}}
}

// Reasons lists, by reason, options that have no counterpart whatever their value. A * stands for any letters.
type Reasons []struct{ Reason, Options string }

// Of is the reason for an option whose name is in lower case, or "".
func (r Reasons) Of(option string) string {
	for _, n := range r {
		if slices.ContainsFunc(strings.Fields(strings.ToLower(n.Options)), func(pattern string) bool { ok, _ := path.Match(pattern, option); return ok }) {
			return n.Reason
		}
	}
	return ""
}

// Find looks for a file where it is named and then, for one copied from
// another machine, beside the configuration. It returns "" if there is none.
func Find(name, configuration string) string {
	for _, path := range [...]string{name, filepath.Join(filepath.Dir(configuration), filepath.Base(name))} {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return path
		}
	}
	return ""
}
