package mad

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// names gives the values of a small enumeration their words.
type names[T ~uint8] map[T]string

// of falls back on the number, since devices may report values newer than Weft.
func (n names[T]) of(v T) string {
	if name, ok := n[v]; ok {
		return name
	}
	return strconv.Itoa(int(v))
}

func (n names[T]) parse(v *T, what string, text []byte) error {
	for value, name := range n {
		if strings.EqualFold(name, string(text)) {
			*v = value
			return nil
		}
	}
	number, err := strconv.ParseUint(string(text), 10, 8)
	if err != nil {
		return fmt.Errorf("%q is not a %s: use one of %s", text, what, strings.Join(slices.Sorted(maps.Values(n)), ", "))
	}
	*v = T(number)
	return nil
}
