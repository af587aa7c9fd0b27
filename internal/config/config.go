// Package config reads Weft's configuration file, and the files that it names.
//
// To add a section, add a field to Sections. Its fields go by their JSON names,
// and a type with a method Check() error has its error given a line.
package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/counters"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/rules"
)

// Sections are the parts of the file that concern this manager, and not the
// fabric. They are recorded in the log, so a password must be a Secret.
type Sections struct {
	// Flags are the file's values for the flags of `weft run`, by name.
	Flags map[string]string `json:"flags,omitzero" config:"-"`

	Rules    []rules.Rule     `json:"rules,omitzero" config:"live"`
	Counters counters.Options `json:"counters,omitzero"`
	HA       *HA              `json:"ha,omitzero"`
}

// Secret is text that is read from the file, and never recorded.
type Secret string

// MarshalText writes nothing.
func (Secret) MarshalText() ([]byte, error) { return nil, nil }

// Files are where a configuration comes from. Either may be empty.
type Files struct {
	Config     string `json:"config,omitzero"`
	Partitions string `json:"partitions,omitzero"` // in OpenSM's format; it overrides the other's partitions
}

// Config is a configuration with all its files read.
type Config struct {
	Files
	Sections
	Policy  *policy.Policy
	Secrets policy.Secrets

	lines map[string]int
}

// document is the file, less its flags.
type document struct {
	policy.Spec
	Sections
	PartitionsFile string `json:"partitions-file"`
	QoSPolicyFile  string `json:"qos-policy-file"`
}

// Load reads a configuration. Whoever uses it must still check its Flags.
func Load(files Files) (*Config, error) {
	c := &Config{Files: files.Absolute(), lines: map[string]int{}}
	var doc document
	if c.Config != "" {
		text, err := formats.ReadText(c.Config)
		if err == nil {
			err = c.parse(text, &doc)
		}
		if err != nil {
			return nil, err
		}
	}
	err := c.resolve(&doc)
	if err != nil {
		return nil, err
	}
	c.Sections = doc.Sections
	if c.Policy, err = policy.New(doc.Spec); err != nil {
		return nil, c.Locate(err)
	}
	if err := c.resolveRules(); err != nil {
		return nil, err
	}
	return c, nil
}

// Locate gives a fault in the policy its line.
func (c *Config) Locate(err error) error {
	if fault, ok := errors.AsType[*policy.Error](err); ok {
		return c.Errorf(fault.Value, "%w", err)
	}
	return err
}

// Errorf makes an error that points at the line where a word was.
func (c *Config) Errorf(word, format string, args ...any) error {
	if line := c.lines[word]; line > 0 {
		return formats.Origin{Path: c.Config, Line: line}.Errorf(format, args...)
	}
	return fmt.Errorf("%s: %w", cmp.Or(c.Config, c.Partitions), fmt.Errorf(format, args...))
}

// Path finds a file that the configuration names: a relative path starts beside it.
func (c *Config) Path(name string) string { return absolute(filepath.Dir(c.Config), name) }

func absolute(dir, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	full, _ := filepath.Abs(filepath.Join(dir, path))
	return full
}

func (c *Config) parse(text string, doc *document) error {
	var file, more yaml.Node
	parser, d := yaml.NewDecoder(strings.NewReader(text)), &decoder{path: c.Config, lines: c.lines}
	switch err := parser.Decode(&file); {
	case errors.Is(err, io.EOF):
		return fmt.Errorf("%s is empty: is it still being written? For no settings at all, write {}", c.Config)
	case err != nil:
		return fmt.Errorf("%s, %s: check the indentation, and put quotes round patterns with * or [", c.Config, strings.TrimPrefix(err.Error(), "yaml: "))
	case !errors.Is(parser.Decode(&more), io.EOF):
		return fmt.Errorf("%s holds more than one YAML document: remove the --- between them", c.Config)
	}
	// A plain value at the top is a flag's, unless a field can take it.
	top, flags, fields := file.Content[0], &yaml.Node{Kind: yaml.MappingNode}, fieldsOf(reflect.TypeFor[document]())
	if top.Kind == yaml.MappingNode {
		pairs := top.Content
		top.Content = nil
		for pair := range slices.Chunk(pairs, 2) {
			into := top
			if fields[pair[0].Value] == nil && pair[1].Kind == yaml.ScalarNode {
				into = flags
			}
			into.Content = append(into.Content, pair...)
		}
	}
	if err := d.decode("the file", top, reflect.ValueOf(doc).Elem()); err != nil || len(flags.Content) == 0 {
		return err
	}
	return d.decode("the file", flags, reflect.ValueOf(&doc.Flags).Elem())
}

// Record is the event that puts the configuration in force.
func (c *Config) Record() *events.PolicyApplied {
	sections := c.Sections
	sections.Flags = c.PublicFlags()
	spec, _ := json.Marshal(c.Policy.Written()) // neither holds what JSON cannot
	settings, _ := json.Marshal(sections)
	return &events.PolicyApplied{Config: c.Config, Partitions: c.Partitions, Policy: string(spec), Settings: string(settings)}
}

// PublicFlags leaves out a URL with a password or a token in it.
func (s Sections) PublicFlags() map[string]string {
	flags := maps.Clone(s.Flags)
	maps.DeleteFunc(flags, func(name, value string) bool { return strings.HasSuffix(name, "url") && strings.Contains(value, "@") })
	return flags
}

// Recorded is the configuration of an event, without its secrets. Without an event it is empty.
func Recorded(e *events.PolicyApplied) (c *Config, err error) {
	c = &Config{}
	if c.Policy, err = policy.Recorded(e); err == nil && e != nil {
		c.Files = Files{e.Config, e.Partitions}
		c.Sections, err = RecordedSections(e)
	}
	return c, err
}

// RecordedSections spares the reading of the policy, which may list every port of a fabric.
func RecordedSections(e *events.PolicyApplied) (s Sections, err error) {
	if e != nil {
		err = json.Unmarshal([]byte(e.Settings), &s)
	}
	return s, err
}

// NeedRestart names the settings and sections that differ from old, but for sections tagged config:"live".
func (s Sections) NeedRestart(old Sections) (names []string) {
	now, before := s.PublicFlags(), old.PublicFlags()
	for _, name := range slices.Concat(slices.Collect(maps.Keys(now)), slices.Collect(maps.Keys(before))) {
		if now[name] != before[name] {
			names = append(names, name)
		}
	}
	for name, index := range fieldsOf(reflect.TypeFor[Sections]()) {
		a, _ := json.Marshal(reflect.ValueOf(s).FieldByIndex(index).Interface())
		b, _ := json.Marshal(reflect.ValueOf(old).FieldByIndex(index).Interface())
		if string(a) != string(b) && reflect.TypeFor[Sections]().FieldByIndex(index).Tag.Get("config") != "live" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Discards is the error for a configuration that would end the isolation that old gives, or nil.
func (c *Config) Discards(old *policy.Policy) error {
	if !old.Partitioned() || c.Policy.Partitioned() {
		return nil
	}
	return errors.New("the configuration has no partitions, and the one in force has: is it cut off, or is --partitions missing? " +
		"To make every host a full member of one partition, pass --discard-partitions")
}

// WithTenants returns the configuration with other tenants. Files hold none, so a new one inherits those in force.
func (c *Config) WithTenants(tenants []policy.Tenant) (*Config, error) {
	next, spec := *c, c.Policy.Written()
	spec.Tenants = tenants
	var err error
	next.Policy, err = policy.New(spec)
	return &next, err
}

// Absolute makes the paths mean the same to any process.
func (f Files) Absolute() Files { return Files{absolute("", f.Config), absolute("", f.Partitions)} }

// Over fills in what f does not name from the files in force. A configuration that is named
// stands alone, as for weft run, or an earlier partitions.conf would hide its partitions for good.
func (f Files) Over(others Files) Files {
	if f.Config != "" {
		return f
	}
	return Files{others.Config, cmp.Or(f.Partitions, others.Partitions)}
}
