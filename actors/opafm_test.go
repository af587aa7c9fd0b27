package actors_test

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"testing"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/serve/servetest"
	"github.com/weft-fabric/weft/transport/mad"
)

// differences are the fields in which Weft leaves something else than opa-fm does. docs/omni-path.md gives the reasons.
var differences = []string{
	`\.MFT$`, `MulticastFDBTop$`, `LinearFDBTop$`, `SLToSC\[([1-9]|1[0-5])]$`, `TransmitQueues\[[1-7]]\.HOQLife$`,
	`ActiveOptimize$`, `Congestion$`, `Ports\[0].*IsSMConfigurationStarted$`,
}

// fields lists all that the devices hold, with each LID replaced by the name of its owner.
func fields(f *sim.Fabric) map[string]string {
	all, held := map[string]string{}, f.Snapshot()
	var walk func(path string, v reflect.Value)
	walk = func(path string, v reflect.Value) {
		switch value := v.Interface(); {
		case v.Type() == reflect.TypeFor[mad.LID]() && held.ByLID(value.(mad.LID)).Valid():
			all[path] = held.Ref(held.ByLID(value.(mad.LID))).String()
		case v.Kind() == reflect.Struct:
			for field, inner := range v.Fields() {
				walk(path+"."+field.Name, inner)
			}
		case v.Kind() == reflect.Array || v.Kind() == reflect.Slice:
			for i := range v.Len() {
				walk(fmt.Sprintf("%s[%d]", path, i), v.Index(i))
			}
		default:
			all[path] = fmt.Sprint(value)
		}
	}
	for n := range held.Nodes() {
		device := must(f.Inspect(n.GUID))
		device.LFT = nil // two sound tables need not be the same, but must lead to the same LIDs
		walk(n.Name, reflect.ValueOf(device))
		for lid, out := range n.LFT {
			if out != mad.NoRoute {
				all[fmt.Sprint(n.Name, " has a route to ", owner(held, mad.LID(lid)))] = "yes"
			}
		}
	}
	return all
}

func owner(f *fabric.Fabric, lid mad.LID) string {
	if at := f.ByLID(lid); at.Valid() {
		return f.Ref(at).String()
	}
	return fmt.Sprint("LID ", lid)
}

func TestWeftLeavesWhatOPAFMLeaves(t *testing.T) {
	t.Parallel()
	const shape, denied = "ft2:6", "node00004"
	s := servetest.Serve(t, shape, sim.Options{Dialect: mad.OmniPath})
	w := simtest.New(t, shape, 1, omniPath)
	s.Do(func(f *sim.Fabric) { w.Must(f.AllowManagement(w.GUID(denied), 1, false)) })
	w.Must(w.AllowManagement(w.GUID(denied), 1, false))

	fm, err := rig.StartOPAFM(s.Program("", rig.OPAFMProgram), must(rig.OPAFMConfig()))
	w.Must(err)
	t.Cleanup(fm.Stop)
	var theirs map[string]string
	s.Await("opa-fm's sweep, and the congestion settings that follow it", func(f *sim.Fabric) bool {
		return fm.Sweeps() > 0 && servetest.Up(f) && len(must(f.Inspect(w.GUID(denied))).Congestion) > 0
	})
	s.Do(func(f *sim.Fabric) { theirs = fields(f) })
	w.BringUp(usual)
	ours := fields(w.Fabric)

	both := maps.Clone(ours)
	maps.Copy(both, theirs)
	unused, told := slices.Clone(differences), map[string]bool{}
	for _, path := range slices.Sorted(maps.Keys(both)) {
		if ours[path] == theirs[path] {
			continue
		}
		matches := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(path) }
		unused = slices.DeleteFunc(unused, matches)
		if kind := regexp.MustCompile(`[1-9]\d*|00\d*`).ReplaceAllString(path, "n"); !slices.ContainsFunc(differences, matches) && !told[kind] {
			told[kind] = true
			t.Errorf("%s is %q after Weft, and %q after opa-fm", path, ours[path], theirs[path])
		}
	}
	if len(unused) > 0 || len(both) < 50_000 {
		t.Errorf("of %d fields, these no longer differ: %v", len(both), unused)
	}
}
