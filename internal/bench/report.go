package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/weft-fabric/weft/internal/fabric"
)

// Report is the outcome of a race.
type Report struct {
	Fabric     string        `json:"fabric"`
	Census     fabric.Census `json:"census"`
	Silent     bool          `json:"silent"`
	Runs       int           `json:"runs"`
	Partitions int           `json:"partitions,omitzero"`
	QoS        bool          `json:"qos,omitzero"`
	RivalName  string        `json:"rival_name"`
	Tuning     []string      `json:"tuning"`
	Weft       []Result      `json:"weft"`
	Rival      []Result      `json:"rival"`
	Logs       string        `json:"logs,omitzero"`
}

// Sound reports whether Weft left the fabric without fault after every step.
func (r *Report) Sound() bool {
	return !slices.ContainsFunc(r.Weft, func(result Result) bool { return len(result.Faults) > 0 })
}

// brief is a time to three digits.
func brief(seconds float64) time.Duration {
	d, unit := time.Duration(seconds*float64(time.Second)), time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}

func (r Result) String() string { return fmt.Sprintf("%s in %v", r.Step, brief(r.Seconds)) }

func (r Result) verdict() string { return cmp.Or(strings.Join(r.Faults, ", "), "sound") }

// times is two cells: both times, and their ratio.
func times(weft, rival float64) string {
	ratio := "-"
	if weft > 0 && rival > 0 {
		ratio = fmt.Sprintf("%.1fx", rival/weft)
	}
	return fmt.Sprintf("%v / %v\t%s\t", brief(weft), brief(rival), ratio)
}

func (r *Report) String() string {
	var b strings.Builder
	ifSilent := func(text string) string { return map[bool]string{true: text}[r.Silent] }
	simulator := cmp.Or(ifSilent("Weft's simulator, with silent drops and 1 ms devices"), "Debian's ibsim")
	fmt.Fprintf(&b, "%s: %d switches and %d adapters on %s\n", r.Fabric, r.Census.Switches, r.Census.Adapters, simulator)
	if r.Partitions > 0 || r.QoS {
		fmt.Fprintf(&b, "With %d partitions, and QoS %s. ", r.Partitions, map[bool]string{false: "off", true: "on"}[r.QoS])
	}
	fmt.Fprintf(&b, "Best of %d. Each cell is Weft / %s (%s).\n\n", r.Runs, r.RivalName, strings.Join(r.Tuning, " "))
	table := tabwriter.NewWriter(&b, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "Step\tLast MAD\tFaster\t%sMADs\tRerouted\tPeak MB\tBisection\tAfterwards\n", ifSilent("Last write\tFaster\t"))
	for i, w := range r.Weft {
		o := r.Rival[i]
		fmt.Fprintf(table, "%s\t%s%s%d / %d\t%d / %d\t%d / %d\t%.3f / %.3f\t%s / %s\n",
			w.Step, times(w.Seconds, o.Seconds), ifSilent(times(w.Written, o.Written)),
			w.MADs, o.MADs, w.Rerouted, o.Rerouted, w.PeakMB, o.PeakMB, w.Bisection, o.Bisection, w.verdict(), o.verdict())
	}
	table.Flush()
	if r.Logs != "" {
		fmt.Fprintln(&b, "\nLogs and state are in", r.Logs)
	}
	return b.String()
}
