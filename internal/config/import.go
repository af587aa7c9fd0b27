package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weft-fabric/weft/internal/migrate"
	"github.com/weft-fabric/weft/internal/opensm"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// Conversion is an OpenSM's configuration as a file of Weft's, and the fate of each option.
type Conversion struct {
	Text    string            `json:"config"`
	Options []*migrate.Option `json:"options"`
	Files   []string          `json:"files,omitzero"` // that were written

	keys map[string]mad.Key
}

// Import converts opensm.conf and what goes with it.
func Import(path, guid2lid string) (*Conversion, error) {
	m, err := opensm.Import(path, guid2lid)
	if err != nil {
		return nil, err
	}
	if _, err := policy.New(m.Spec); err != nil {
		return nil, err
	}
	var file *yaml.Node
	for _, part := range []any{m.Flags, m.Spec} {
		var tree yaml.Node
		text, _ := json.Marshal(part) // JSON is YAML, and has the right names
		if err := yaml.Unmarshal(text, &tree); err != nil {
			return nil, err
		}
		if file == nil {
			file = tree.Content[0]
		} else {
			file.Content = append(file.Content, tree.Content[0].Content...)
		}
	}
	restyle(file)
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err = errors.Join(encoder.Encode(file), encoder.Close())
	return &Conversion{Text: text.String(), Options: m.Options, keys: m.Keys}, err
}

// restyle drops JSON's quotes and braces, but for short lists of plain values.
func restyle(n *yaml.Node) {
	const shortList = 200
	if n.Style = 0; n.Kind == yaml.ScalarNode && !strings.EqualFold(n.Value, "null") && n.Value != "~" {
		n.Tag = ""
	}
	width := 0
	for _, inner := range n.Content {
		restyle(inner)
		width += cmp.Or(len(inner.Value), shortList) + len(", ")
	}
	if n.Kind == yaml.SequenceNode && width < shortList/2 {
		n.Style = yaml.FlowStyle
	}
}

// Save writes the configuration, and its keys beside it. It replaces no file, and leaves none if it fails.
func (c *Conversion) Save(path string) error {
	texts := map[string]string{path: c.String() + "\n"}
	for name, key := range c.keys {
		texts[filepath.Join(filepath.Dir(path), name)] = mad.GUID(key).String() + "\n"
	}
	var written []string
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err == nil {
			written = append(written, name)
			_, err = file.WriteString(texts[name])
			err = errors.Join(err, file.Close())
		}
		if err != nil {
			for _, name := range written {
				os.Remove(name)
			}
			return fmt.Errorf("%w: choose another place with --out", err)
		}
	}
	c.Files = written
	return nil
}

// Unsaved reports whether there are keys, which only Save writes.
func (c *Conversion) Unsaved() bool { return len(c.keys) > 0 && c.Files == nil }

// Report has a line for each option of the given fates.
func (c *Conversion) Report(prefix string, fates ...migrate.Fate) string {
	var text strings.Builder
	for _, fate := range fates {
		for _, o := range c.Options {
			if o.Fate == fate {
				fmt.Fprintf(&text, "%s%s: %s %s (%s)\n", prefix, fate, o.Name, mad.Description([]byte(o.Value)), o.Note)
			}
		}
	}
	return text.String()
}

// String is the file, with the report as comments below it.
func (c *Conversion) String() string {
	return c.Text + "\n# What became of OpenSM's options:\n" + strings.TrimSuffix(c.Report("# ", migrate.Unsupported, migrate.Carried, migrate.Needless), "\n")
}
