// Package hostlist expands and compresses lists of hosts as Slurm writes them: node[01-64,70],login1.
package hostlist

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Max is the most names that a list may stand for.
const Max = 1 << 17

const maxName = 255

var (
	item     = regexp.MustCompile(`(?:\[[^\[\]]*\]|[^,\r\n])+`)
	span     = regexp.MustCompile(`^\s*(\d{1,9})(?:-(\d{1,9}))?\s*$`)
	numbered = regexp.MustCompile(`^(.*\D)(\d{1,9})$`)

	errTooMany = fmt.Errorf("it stands for more than %d names", Max)
)

// Expand lists the names in order. Commas and line ends part them, and spaces do not, since node descriptions have those.
func Expand(list string) (names []string, err error) {
	for _, pattern := range item.FindAllString(list, -1) {
		if pattern = strings.TrimSpace(pattern); pattern == "" {
			continue
		}
		some, err := expand(pattern, Max-len(names))
		if err != nil {
			return nil, fmt.Errorf("%.80q is not a host list like node[01-64,70]: %w", pattern, err)
		}
		names = append(names, some...)
	}
	return names, nil
}

func expand(pattern string, room int) ([]string, error) {
	names := []string{""}
	for pattern != "" {
		fixed, rest, bracket := strings.Cut(pattern, "[")
		spans, rest, closed := strings.Cut(rest, "]")
		if bracket != closed || strings.Contains(fixed, "]") {
			return nil, errors.New("its brackets do not pair")
		}
		tails := []string{""}
		if bracket {
			var err error
			if tails, err = numbers(spans); err != nil {
				return nil, err
			}
		}
		if len(names)*len(tails) > room {
			return nil, errTooMany
		}
		if len(names[0])+len(fixed) > maxName {
			return nil, fmt.Errorf("its names are longer than %d bytes", maxName)
		}
		longer := slices.Grow([]string(nil), len(names)*len(tails))
		for _, name := range names {
			for _, tail := range tails {
				longer = append(longer, name+fixed+tail)
			}
		}
		names, pattern = longer, rest
	}
	return names, nil
}

// numbers expands 01-03,7. A range is as wide as its first number.
func numbers(spans string) (all []string, err error) {
	for text := range strings.SplitSeq(spans, ",") {
		parts := span.FindStringSubmatch(text)
		if parts == nil {
			return nil, fmt.Errorf("%.20q is neither a number nor a range", text)
		}
		first, _ := strconv.Atoi(parts[1])
		last, _ := strconv.Atoi(cmp.Or(parts[2], parts[1]))
		if last < first {
			return nil, fmt.Errorf("the range %s runs backwards", text)
		}
		if len(all)+last-first >= Max {
			return nil, errTooMany
		}
		for n := first; n <= last; n++ {
			all = append(all, fmt.Sprintf("%0*d", len(parts[1]), n))
		}
	}
	return all, nil
}

// Compress writes a set of names, which hold no commas or brackets, as a short list.
func Compress(names []string) string {
	var items []string
	endings := map[string][]string{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if parts := numbered.FindStringSubmatch(name); parts != nil {
			endings[parts[1]] = append(endings[parts[1]], parts[2])
		} else {
			items = append(items, name)
		}
	}
	for _, stem := range slices.Sorted(maps.Keys(endings)) {
		if all := endings[stem]; len(all) == 1 {
			items = append(items, stem+all[0])
		} else {
			items = append(items, stem+"["+ranges(all)+"]")
		}
	}
	return strings.Join(items, ",")
}

// ranges is the reverse of numbers.
func ranges(all []string) string {
	slices.SortStableFunc(all, func(a, b string) int { return len(a) - len(b) })
	var spans []string
	for len(all) > 0 {
		text, count := all[0], 1
		first, _ := strconv.Atoi(text)
		for count < len(all) && all[count] == fmt.Sprintf("%0*d", len(text), first+count) {
			count++
		}
		if count > 1 {
			text += "-" + all[count-1]
		}
		spans, all = append(spans, text), all[count:]
	}
	return strings.Join(spans, ",")
}
