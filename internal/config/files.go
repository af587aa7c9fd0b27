package config

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/weft-fabric/weft/internal/check"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/opensm"
	"github.com/weft-fabric/weft/transport/mad"
)

// resolve reads the files that the document names.
func (c *Config) resolve(doc *document) error {
	if doc.PartitionsFile != "" && doc.Partitioned() {
		return c.Errorf("partitions-file", "both partitions and partitions-file are given: keep one")
	}
	key := func(into **mad.Key) func(string) error {
		return func(path string) (err error) {
			*into = new(mad.Key)
			if err := Private(path); err != nil {
				return err
			}
			**into, err = ReadKey(path)
			return err
		}
	}
	ha := cmp.Or(doc.HA, &HA{})
	for _, file := range []struct {
		name string
		read func(path string) error
	}{
		{cmp.Or(c.Partitions, doc.PartitionsFile), func(path string) (err error) {
			doc.Partitions, err = opensm.ReadPartitions(path, false)
			return err
		}},
		{doc.QoSPolicyFile, func(path string) error { return opensm.ReadQoSPolicy(path, &doc.Spec) }},
		{doc.Cabling.Plan, func(path string) (err error) {
			doc.Cabling.Cables, err = readPlan(path)
			return err
		}},
		{doc.Keys.MKeyFile, key(&c.Secrets.MKey)},
		{doc.Keys.SMKeyFile, key(&c.Secrets.SMKey)},
		{doc.Keys.SAKeyFile, key(&c.Secrets.SAKey)},
		{ha.SecretFile, ha.readSecret},
	} {
		if file.name == "" {
			continue
		}
		if err := file.read(c.Path(file.name)); err != nil && c.lines[file.name] > 0 {
			return c.Errorf(file.name, "%w", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func readPlan(path string) ([]formats.Cable, error) {
	files, err := formats.Load(path)
	if err != nil {
		return nil, err
	}
	if len(files.Plan) == 0 {
		return nil, fmt.Errorf("%s lists no cables: give a CSV file with the columns StartDevice, StartPort, EndDevice and EndPort", path)
	}
	return files.Plan, check.Plan(files.Plan)
}

// ReadKey reads a file that holds one key.
func ReadKey(path string) (mad.Key, error) {
	text, err := formats.ReadText(path)
	if err != nil {
		return 0, err
	}
	digits, err := mad.ParseGUID(strings.TrimSpace(text))
	if err != nil {
		return 0, fmt.Errorf("%s must hold only the key, as up to 16 hexadecimal digits", path) // err would quote it
	}
	return mad.Key(digits), nil
}
