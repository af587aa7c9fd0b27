package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/internal/formats"
)

const (
	// MaxManagers is how many Wefts can share a history. Epochs are numbered modulo this, so it can never change.
	MaxManagers = 8

	minSecret = 32
)

// HA lists the Wefts that keep each other warm.
type HA struct {
	Managers   []string `json:"managers"`
	Self       string   `json:"self"`
	SecretFile string   `json:"secret-file"`

	Secret Secret `json:"-" config:"-"`
}

func (h *HA) readSecret(path string) error {
	text, err := formats.ReadText(path)
	if h.Secret = Secret(strings.TrimSpace(text)); err == nil && len(h.Secret) < minSecret {
		err = fmt.Errorf("%s holds fewer than %d characters: make it with `openssl rand -hex 32`", path, minSecret)
	}
	return cmp.Or(Private(path), err)
}

// Check says what is missing or malformed.
func (h HA) Check() error {
	if len(h.Managers) < 2 || len(h.Managers) > MaxManagers {
		return fmt.Errorf("managers must list 2 to %d addresses, with this manager's own", MaxManagers)
	}
	for i, address := range h.Managers {
		if host, port, err := net.SplitHostPort(address); err != nil || host == "" || port == "" || port == "0" {
			return fmt.Errorf("%q is no address: write it like sm1.example:7470", address)
		}
		if slices.Index(h.Managers, address) < i {
			return fmt.Errorf("%s is listed twice", address)
		}
	}
	if !slices.Contains(h.Managers, h.Self) {
		return fmt.Errorf("self must be one of %s", strings.Join(h.Managers, ", "))
	}
	if h.SecretFile == "" {
		return errors.New("secret-file is missing: make one with `openssl rand -hex 32`, and copy it to each manager")
	}
	return nil
}
