package events

import (
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
)

var kinds = index(topologyKinds, routeKinds, managerKinds, healthKinds, multicastKinds, clientKinds, logKinds, policyKinds, ruleKinds)

func index(groups ...[]Body) map[Kind]reflect.Type {
	types := map[Kind]reflect.Type{}
	for _, body := range slices.Concat(groups...) {
		types[body.Kind()] = reflect.TypeOf(body).Elem()
	}
	return types
}

// Kinds lists every kind of event, in order of name.
func Kinds() []Kind { return slices.Sorted(maps.Keys(kinds)) }

// New returns an empty body of the given kind, or nil if there is no such kind.
func New(kind Kind) Body {
	t, ok := kinds[kind]
	if !ok {
		return nil
	}
	return reflect.New(t).Interface().(Body)
}

// KindsLike finds the kinds that patterns such as link.down, link or *.lost stand for. It is nil for no pattern.
func KindsLike(patterns []string) (map[Kind]bool, error) {
	if len(patterns) == 0 {
		return nil, nil
	}
	kinds := map[Kind]bool{}
	for _, pattern := range patterns {
		like := slices.DeleteFunc(Kinds(), func(kind Kind) bool {
			group, _, _ := strings.Cut(string(kind), ".")
			fits, _ := path.Match(strings.ToLower(pattern), string(kind))
			return !fits && !strings.EqualFold(pattern, group)
		})
		if len(like) == 0 {
			return nil, fmt.Errorf("no kind of event is like %q: the kinds are %v", pattern, Kinds())
		}
		for _, kind := range like {
			kinds[kind] = true
		}
	}
	return kinds, nil
}
