// Package bridge lets unmodified libibumad programs run on Weft's simulator.
//
// It preloads a small library, which passes their use of InfiniBand's files on
// to the simulator's driver. The library is compiled on first use, so that Weft itself needs no cgo.
package bridge

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/transport/ibsim"
)

//go:embed preload/preload.c
var source []byte

// Environ returns environ with the variables that attach a program to a node
// of a running simulator; if node is empty, to its first. It keeps what it
// must build in the user's cache folder.
func Environ(environ []string, simulator, node string) ([]string, error) {
	driver := ibsim.Driver{Simulator: simulator, Node: node}
	outline, err := outlineOf(driver)
	if err != nil {
		return nil, err
	}
	library, err := cached("preload-"+runtime.GOARCH, source, compile)
	if err != nil {
		return nil, err
	}
	if strings.ContainsAny(library, " :") {
		return nil, fmt.Errorf("a library cannot be preloaded from %q: set XDG_CACHE_HOME to a folder with no space or colon in its path", library)
	}
	environ = slices.Clone(environ)
	set := func(name, value string) (old string) {
		environ = append(slices.DeleteFunc(environ, func(entry string) bool {
			was, same := strings.CutPrefix(entry, name+"=")
			if same {
				old = was
			}
			return same
		}), name+"="+value)
		return old
	}
	set("WEFT_SIM_SOCKET", ibsim.DriverSocket(simulator))
	set("WEFT_SIM_NODE", node)
	set("WEFT_SIM_OUTLINE", outline)
	if _, err := driver.ReadFile("class/infiniband/" + ibsim.HFIName + "/node_type"); err == nil {
		set("WEFT_SIM_HFI", ibsim.HFIName)
	}
	set("LD_PRELOAD", strings.TrimSpace(filepath.Join(library, libraryName)+" "+set("LD_PRELOAD", "")))
	return environ, nil
}

const libraryName = "libweftsim.so"

func compile(dir string) error {
	cc := exec.Command("cc", "-O2", "-shared", "-fPIC", "-o", filepath.Join(dir, libraryName), "-x", "c", "-", "-ldl", "-lpthread")
	cc.Stdin = bytes.NewReader(source)
	if out, err := cc.CombinedOutput(); err != nil {
		return fmt.Errorf("compiling the bridge: %w; install a C compiler and the C library's headers (gcc and libc6-dev on Debian)\n%s", err, out)
	}
	return nil
}

// outlineOf returns a folder with the directories that libibumad lists on the driver's node.
func outlineOf(driver ibsim.Driver) (string, error) {
	read := func(name string) (string, error) {
		text, err := driver.ReadFile(name)
		return filepath.Base(strings.TrimSpace(string(text))), err
	}
	device, err := read("class/infiniband_mad/umad0/ibdev")
	if err != nil {
		return "", err
	}
	port, err := read("class/infiniband_mad/umad0/port")
	entries := []string{"class/infiniband_mad/umad0", "class/infiniband_mad/issm0"}
	for i := 0; err == nil; i++ {
		key := filepath.Join("class/infiniband", device, "ports", port, "pkeys", strconv.Itoa(i))
		if _, err = read(key); err == nil {
			entries = append(entries, key)
		}
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return cached("outline", []byte(strings.Join(entries, " ")), func(dir string) error {
		var err error
		for _, entry := range entries {
			err = cmp.Or(err, os.MkdirAll(filepath.Join(dir, "sys", entry), 0o700))
		}
		return err
	})
}

// cached returns a folder of the cache, which fill makes from input unless it is there.
// No one sees it half made.
func cached(name string, input []byte, fill func(dir string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("the bridge needs a cache folder: %w", err)
	}
	cache = filepath.Join(cache, "weft")
	dir := filepath.Join(cache, fmt.Sprintf("%s-%.8x", name, sha256.Sum256(input)))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return "", fmt.Errorf("the bridge needs a cache folder: %w; set XDG_CACHE_HOME to one that you can write", err)
	}
	draft, err := os.MkdirTemp(cache, "draft")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(draft)
	if err := fill(draft); err != nil {
		return "", err
	}
	if err := os.Rename(draft, dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return dir, nil
}
