package control

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
)

// The socket has a private folder, so that it is never open to others, whatever the umask and the state folder's mode.
func socketDir(state string) string { return filepath.Join(state, "control") }

const socketName = "socket"

// atSocket calls use with an address for the socket that fits the kernel's 104 or 108 bytes.
func atSocket[T any](state string, use func(address string) (T, error)) (none T, err error) {
	dir, err := os.Open(socketDir(state))
	if err != nil {
		return none, err
	}
	defer dir.Close()
	address := filepath.Join(dir.Name(), socketName)
	if len(address) >= 100 || address[0] == '@' {
		address = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName)
	}
	return use(address)
}

// listen is for the holder of the log's lock, so a socket that is there already is stale.
func listen(state string) (net.Listener, error) {
	if err := os.MkdirAll(socketDir(state), 0o700); err != nil {
		return nil, err
	}
	removeSocket(state)
	return atSocket(state, func(address string) (net.Listener, error) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address, Net: "unix"})
		if err == nil {
			listener.SetUnlinkOnClose(false) // the address may not last
		}
		return listener, err
	})
}

func removeSocket(state string) { _ = os.Remove(filepath.Join(socketDir(state), socketName)) }

func dial(ctx context.Context, state string) (net.Conn, error) {
	return atSocket(state, func(address string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", address) })
}
