package rig

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
)

// FreeAddresses returns addresses on loopback that were free a moment ago.
func FreeAddresses(n int) (addresses []string, err error) {
	for range n {
		probe, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer probe.Close()
		addresses = append(addresses, probe.Addr().String())
	}
	return addresses, nil
}

// PeerConfig writes into dir the configuration of one of several Wefts, and returns its path.
func PeerConfig(dir string, addresses []string, self int, secret string) (string, error) {
	path := filepath.Join(dir, "weft.yaml")
	text := fmt.Sprintf("ha:\n  managers: [%s]\n  self: %s\n  secret-file: secret\n", strings.Join(addresses, ", "), addresses[self])
	return path, errors.Join(os.WriteFile(path, []byte(text), 0o600), os.WriteFile(filepath.Join(dir, "secret"), []byte(secret), 0o600))
}
