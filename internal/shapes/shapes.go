// Package shapes generates fabrics of well-known shapes. They have no LIDs,
// their first node is a host, and the same numbers always give the same fabric.
package shapes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
)

// Usage lists the shapes, for help texts.
const Usage = "ft2:RADIX[:LEAVES], ft3:RADIX:PODS, torus:X:Y:Z:HOSTS, random:SWITCHES:DEGREE:HOSTS or dragonfly:A:P:H"

// Load reads the file that spec names, or else generates the shape that it describes.
func Load(spec string) (*fabric.Fabric, error) {
	if IsShape(spec) {
		return Generate(spec)
	}
	return formats.ReadFile(spec)
}

// IsShape reports whether spec has the form of a shape, and names no file.
func IsShape(spec string) bool {
	_, err := os.Stat(spec)
	return errors.Is(err, fs.ErrNotExist) && strings.Contains(spec, ":") && !strings.Contains(spec, "/")
}

// Generate makes the shape that spec describes, such as ft3:36:36.
func Generate(spec string) (*fabric.Fabric, error) {
	words := strings.Split(strings.ToLower(spec), ":")
	var n []int
	for _, word := range words[1:] {
		size, err := strconv.Atoi(word)
		if err != nil {
			return nil, fmt.Errorf("%q in %q is not a number: write %s", word, spec, Usage)
		}
		n = append(n, size)
	}
	switch shape := words[0]; {
	case shape == "ft2" && (len(n) == 1 || len(n) == 2):
		return fatTree2(n[0], n[len(n)-1])
	case shape == "ft3" && len(n) == 2:
		return fatTree3(n[0], n[1])
	case shape == "torus" && len(n) == 4:
		return torus(n[0], n[1], n[2], n[3])
	case shape == "random" && len(n) == 3:
		return random(n[0], n[1], n[2])
	case shape == "dragonfly" && len(n) == 3:
		return dragonfly(n[0], n[1], n[2])
	}
	return nil, fmt.Errorf("%q is neither a file nor a shape: write %s", spec, Usage)
}
