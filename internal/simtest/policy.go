package simtest

import (
	"testing"
	"time"

	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/testenv"
)

// Configuration reads the text of a configuration file.
func Configuration(t testing.TB, yaml string) *config.Config {
	t.Helper()
	c, err := config.Load(config.Files{Config: testenv.File(t, "weft.yaml", yaml)})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// Reconfigure applies a configuration, and lets the fabric settle.
func (m *Manager) Reconfigure(c *config.Config) (changes *policy.Changes, err error) {
	m.World.T.Helper()
	answered := false
	m.Enter(func() {
		m.Apply(c, "", false, func(c *policy.Changes, e error) { changes, err, answered = c, e, true })
	})
	if !m.World.Loop.RunUntil(time.Minute, func() bool { return answered }) {
		m.World.T.Fatal("the configuration got no answer")
	}
	m.Settle()
	return changes, err
}
