package routing

import (
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/routing/verify"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/transport/mad"
)

func TestColdQuality(t *testing.T) {
	for spec, least := range map[string]float64{
		"selene.ibnd": 0.465, "ndr-542.ibnd": 0.6, "qdr-144.ibnd": 0.41, "lab-loopback.ibnd": 0.85,
		"torus:6:6:6:8": 0.09, "random:256:12:8": 0.305, "dragonfly:8:4:4": 0.39,
	} {
		t.Run(spec, func(t *testing.T) {
			t.Parallel()
			w := bringUp(t, load(t, spec, 0), Options{})
			if w.wantSound(); w.bisection() < least {
				t.Errorf("the bisection is %.3f", w.bisection())
			}
		})
	}
}

func (w *world) wantShiftsApart(when string) {
	w.Helper()
	if q := verify.Measure(w.Fabric, HostOrder(w.Fabric)); q.WorstShift != 1 || q.Shifts != q.Hosts-1 || q.Stretch != 1 {
		w.Errorf("%s: %+v", when, q)
	}
}

func TestShiftsShareNoLink(t *testing.T) {
	for _, spec := range []string{"ft2:12", "ft3:6:6", "ft3:8:4", "ft3:12:6", "ft3:8:3"} {
		t.Run(spec, func(t *testing.T) {
			w := bringUp(t, load(t, spec, 0), Options{})
			w.wantShiftsApart("at first")
			links, revive := w.kill(w.spine())
			w.settle(Intent{})
			revive()
			for _, link := range links {
				w.link(link)
			}
			w.settle(Intent{})
			w.wantShiftsApart("with a spine replaced")
		})
	}
}

// rebuilt makes f again, with its events passed through a change and its nodes found in another order.
func rebuilt(t testing.TB, f *fabric.Fabric, change func(events.Body)) *fabric.Fabric {
	w, all := world{TB: t, Fabric: fabric.New()}, f.Checkpoint()
	for _, body := range slices.Backward(all) {
		if change(body); body.Kind() == "node.found" {
			w.add(body)
		}
	}
	w.add(slices.DeleteFunc(all, func(body events.Body) bool { return body.Kind() == "node.found" })...)
	return w.Snapshot()
}

func TestPlansDependOnNeitherIDsNorCores(t *testing.T) {
	for _, c := range [][2]string{{"", "ft3:8:4"}, {"", "random:32:4:2"}, {"lash", "random:32:4:2"}} {
		plans := func(f *fabric.Fabric, cores int) (stages [][]Stage) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
			w := bringUp(t, f, Options{Engine: c[0]})
			link := w.unlink(w.trunks(w.leaf())[0])
			stages = append(stages, w.write(w.plan(Intent{})).Stages)
			w.link(link)
			return append(stages, w.plan(Intent{}).Stages)
		}
		if f := load(t, c[1], 0); !reflect.DeepEqual(plans(f, 1), plans(rebuilt(t, f, func(events.Body) {}), 4)) {
			t.Errorf("the plans for %v differ", c)
		}
	}
}

func TestLMCSpreadsAPortsLIDs(t *testing.T) {
	for _, c := range [][2]string{{"", "ft2:8"}, {"", "qdr-144.ibnd"}, {"lash", "torus:4:4:1:2"}} {
		t.Run(c[1], func(t *testing.T) {
			w := bringUp(t, load(t, c[1], 1), Options{Engine: c[0]})
			w.wantSound()
			hosts, spread := HostOrder(w.Fabric), 0
			for _, host := range hosts {
				if lid := w.Port(host).LID; slices.ContainsFunc(w.switches(), func(sw *fabric.Node) bool { return sw.LFT[lid] != sw.LFT[lid+1] }) {
					spread++
				}
			}
			if spread < len(hosts) {
				t.Errorf("%d of %d hosts have two paths", spread, len(hosts))
			}
		})
	}
}

func TestLMCCostsBaseLIDsNoBalance(t *testing.T) {
	for _, spec := range []string{"qdr-144.ibnd", "random:24:4:2"} {
		t.Run(spec, func(t *testing.T) {
			history := func(lmc mad.LMC) []float64 {
				w := bringUp(t, load(t, spec, lmc), Options{})
				cold := w.bisection()
				link := w.unlink(w.trunks(w.leaf())[0])
				w.settle(Intent{})
				repaired := w.bisection()
				w.link(link)
				w.settle(Intent{})
				return []float64{cold, repaired, w.bisection()}
			}
			want := history(0)
			for _, lmc := range []mad.LMC{1, 2} {
				if got := history(lmc); !slices.EqualFunc(got, want, func(got, want float64) bool { return got > want-0.003 }) {
					t.Errorf("cold, repaired and restored, the bisection is %.3f with LMC %d and %.3f without", got, lmc, want)
				}
			}
		})
	}
}

func TestASlowLinkGetsASmallShare(t *testing.T) {
	for _, spec := range []string{"ft2:16", "ft3:8:4"} {
		t.Run(spec, func(t *testing.T) {
			f := load(t, spec, 0)
			w := bringUp(t, f, Options{})
			e, hosts := w.trunks(w.leaf())[0], HostOrder(f)
			// routes counts the pairs of hosts that take the link, up and down.
			routes := func() (pairs [2]int) {
				for _, from := range hosts {
					for _, to := range hosts {
						for at := w.Attachment(from); w.Node(at.Node).IsSwitch(); at = w.Port(at).Peer {
							at.Port = w.Node(at.Node).LFT[w.Port(to).LID]
							if way := slices.Index([]fabric.End{e, w.Port(e).Peer}, at); way >= 0 {
								pairs[way]++
							}
						}
					}
				}
				return pairs
			}
			full, fast := routes(), w.Port(e).Signal
			slow := fast
			slow.Width = mad.Width1x
			retrain := func(signal events.Signal) {
				link := w.unlink(e)
				w.settle(Intent{})
				w.add(&events.LinkUp{OnLink: link, Signal: signal})
				w.activate(link.A, link.B)
			}
			retrain(slow)
			for _, intent := range []Intent{{}, {Rebalance: true}} {
				w.settle(intent)
				if got := routes(); got[0] > full[0]/3 || got[1] > full[1]/3 {
					t.Errorf("after %+v it has %v routes at a quarter of the rate, and had %v", intent, got, full)
				}
				w.restart()
				w.wantIdle("a restart")
			}
			retrain(fast)
			w.settle(Intent{})
			if got := routes(); got[0] < full[0]/2 || got[1] < full[1]/2 {
				t.Errorf("at its full rate again it has %v routes, and had %v", got, full)
			}
		})
	}
}

func TestOddCabling(t *testing.T) {
	for name, net := range map[string]string{
		"no switch":   `Hca 1 "a";[1] "b"[1];;Hca 1 "b";[1] "a"[1]`,
		"lone switch": `Switch 4 "s"`,
		"no hosts":    `Switch 2 "s";[1] "t"[1];;Switch 2 "t";[1] "s"[1]`,
		"two parts":   `Hca 2 "a";[1] "s"[1];[2] "t"[1];;Switch 2 "s";[1] "a"[1];;Switch 2 "t";[1] "a"[2]`,
		"loopback, twins and a router": `Rt 2 "r";[1] "s"[1];[2] "t"[1];;` +
			`Switch 6 "s";[1] "r"[1];[2] "s"[3];[3] "s"[2];[5] "t"[5];[6] "t"[6];;Switch 254 "t";[1] "r"[2];[5] "s"[5];[6] "s"[6]`,
	} {
		for _, engine := range []string{"", "lash"} {
			t.Run(engine+" "+name, func(t *testing.T) {
				w := bringUp(t, load(t, testenv.File(t, "net", strings.ReplaceAll(net, ";", "\n")+"\n"), 0), Options{Engine: engine})
				w.wantSound()
				for _, e := range w.trunks(w.switches()...) {
					if w.Port(e).Peer.Valid() {
						w.unlink(e)
						w.settle(Intent{})
					}
				}
				w.settle(Intent{Rebalance: true})
			})
		}
	}
}

func TestTablesKeepWithinTheSwitchesCapacity(t *testing.T) {
	const capacity = 40
	w := bringUp(t, rebuilt(t, load(t, "ft2:8", 0), func(body events.Body) {
		if e, ok := body.(*events.NodeFound); ok && e.Type == mad.Switch {
			e.LinearFDBCap = capacity
		}
	}), Options{})
	if sw := w.leaf(); len(sw.LFT) != capacity || slices.Contains(sw.LFT[1:], mad.NoRoute) {
		t.Errorf("the table is %v", sw.LFT)
	}
	w.wantNote(w.plan(Intent{}), "5 LIDs have no routes")
}
