package events

import (
	"maps"
	"reflect"
	"slices"
)

var kinds = index(topologyKinds, routeKinds, managerKinds, healthKinds, multicastKinds, clientKinds, logKinds, policyKinds)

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
