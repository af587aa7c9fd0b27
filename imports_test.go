package weft_test

import (
	"go/build"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/weft-fabric/weft/"

// Imports run one way. Each rule holds for all that a package reaches, directly
// or not; tests are exempt. A name that ends in a slash includes what lies beneath it.
var rules = []struct {
	packages []string
	only     []string // of Weft's own packages
	never    []string
}{
	{packages: []string{"transport/mad", "internal/loop"}, only: []string{}},
	{packages: []string{"events", "transport"}, only: []string{"transport/mad"}},
	{packages: []string{"internal/fabric"}, only: []string{"events", "transport/mad"}},
	{
		packages: []string{"internal/routing/", "internal/sa/", "internal/policy/", "internal/formats/", "internal/lids"},
		never:    slices.Concat(storage, ports, []string{"actors/", "transport/dispatch"}),
	},
	{packages: []string{"internal/routing/verify"}, never: []string{"internal/routing"}},
	{packages: []string{"actors/", "transport/dispatch"}, never: slices.Concat(storage, ports)},
	{packages: []string{"sim/"}, never: []string{"actors/", "transport/dispatch", "internal/routing/", "internal/sa/", "internal/policy/", "internal/lids"}},
	{packages: []string{"cmd/"}, never: []string{"testing"}},
}

var (
	storage = []string{"store/", "transport/bus/", "go.etcd.io/", "github.com/nats-io/"}
	ports   = []string{"sim/", "transport/umad", "transport/ibsim"}
)

func among(names []string, pkg string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return name == pkg || strings.HasSuffix(name, "/") && strings.HasPrefix(pkg+"/", name)
	})
}

// readImports maps each of Weft's packages to what it imports, without the module's prefix.
func readImports(t *testing.T) map[string][]string {
	imports := map[string][]string{}
	err := filepath.WalkDir(".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || dir == "." {
			return err
		}
		if entry.Name() == "testdata" || entry.Name()[0] == '.' {
			return filepath.SkipDir
		}
		pkg, _ := build.ImportDir(dir, 0) // a folder without Go imports nothing
		imports[dir] = nil
		for _, path := range pkg.Imports {
			imports[dir] = append(imports[dir], strings.TrimPrefix(path, module))
		}
		return nil
	})
	if err != nil || !slices.Contains(imports["internal/fabric"], "events") {
		t.Fatalf("could not read the source tree: %v", err)
	}
	return imports
}

func TestImportsRunOneWay(t *testing.T) {
	imports := readImports(t)
	for _, rule := range rules {
		seen := map[string]bool{}
		var follow func(chain ...string)
		follow = func(chain ...string) {
			for _, next := range imports[chain[len(chain)-1]] {
				_, ours := imports[next]
				if among(rule.never, next) || ours && rule.only != nil && !among(rule.only, next) {
					t.Errorf("%s must not import %s", strings.Join(chain, " → "), next)
				} else if !seen[next] {
					seen[next] = true
					follow(append(slices.Clip(chain), next)...)
				}
			}
		}
		for pkg := range imports {
			if among(rule.packages, pkg) {
				follow(pkg)
			}
		}
	}
}
