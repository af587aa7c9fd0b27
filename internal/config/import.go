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

	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/migrate"
	"github.com/weft-fabric/weft/internal/opafm"
	"github.com/weft-fabric/weft/internal/opensm"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// Conversion is another manager's configuration as a file of Weft's, and the fate of each option.
type Conversion struct {
	Text    string            `json:"config"`
	Options []*migrate.Option `json:"options"`
	Files   []string          `json:"files,omitzero"` // that were written

	manager string
	beside  map[string]string // the texts of the files that it names, which may hold keys
}

// Sources say what to convert, besides the main file.
type Sources struct {
	GUIDToLID string // OpenSM's
	Instance  string // opa-fm's
}

func (s Sources) read(path string) (*migrate.Result, error) {
	text, err := formats.ReadText(path)
	switch isXML := opafm.Recognise(text); {
	case err != nil:
		return nil, err
	case isXML && s.GUIDToLID != "":
		return nil, fmt.Errorf("%s is opa-fm's, and only OpenSM has a guid2lid: leave it out", path)
	case isXML:
		return opafm.Import(path, text, s.Instance)
	case s.Instance != "":
		return nil, fmt.Errorf("%s is not an opafm.xml, and only that has instances: leave out --instance", path)
	}
	m, err := opensm.Import(path, text, s.GUIDToLID)
	if err != nil {
		return nil, err
	}
	return &m.Result, nil
}

// Import converts opensm.conf or opafm.xml, and what goes with it.
func Import(path string, sources Sources) (*Conversion, error) {
	m, err := sources.read(path)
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
	c := &Conversion{Text: text.String(), Options: m.Options, manager: m.Manager, beside: map[string]string{}}
	for name, key := range m.Keys {
		c.beside[name] = mad.GUID(key).String() + "\n"
	}
	if m.Plan != "" {
		c.beside[m.Spec.Cabling.Plan] = m.Plan
	}
	if err == nil { // what is written must load
		err = (&Config{Files: Files{Config: "the conversion of " + path}, lines: map[string]int{}}).parse(c.Text, &document{})
	}
	return c, err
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

// Save writes the configuration, and its keys and plan beside it. It replaces no file, and leaves none if it fails.
func (c *Conversion) Save(path string) error {
	texts := map[string]string{path: c.String() + "\n"}
	for name, text := range c.beside {
		if texts[filepath.Join(filepath.Dir(path), name)] = text; name == filepath.Base(path) {
			return fmt.Errorf("a file that goes with the configuration is called %s too: choose another name with --out", name)
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return fmt.Errorf("%w: choose another place with --out", err)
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

// Unsaved reports whether there are keys or a plan, which only Save writes.
func (c *Conversion) Unsaved() bool { return len(c.beside) > 0 && c.Files == nil }

// Report has a line for each option of the given fates.
func (c *Conversion) Report(prefix string, fates ...migrate.Fate) string {
	var text strings.Builder
	for _, fate := range fates {
		for _, o := range c.Options {
			if o.Fate == fate {
				fmt.Fprintf(&text, "%s%s: %s (%s)\n", prefix, fate, strings.TrimSpace(o.Name+" "+mad.Description([]byte(o.Value))), o.Note)
			}
		}
	}
	return text.String()
}

// String is the file, with the report as comments below it.
func (c *Conversion) String() string {
	return c.Text + "\n# What became of " + c.manager + "'s options:\n" + strings.TrimSuffix(c.Report("# ", migrate.Unsupported, migrate.Carried, migrate.Needless), "\n")
}
