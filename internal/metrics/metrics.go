// Package metrics tells Prometheus about a manager and its fabric's ports.
package metrics

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/counters"
	"github.com/weft-fabric/weft/internal/fabric"
)

// Sample is all that a scrape reports.
type Sample struct {
	Status   control.Status
	Manager  actors.Status
	Fabric   *fabric.Fabric
	Counters *counters.Table // may be nil
}

// Handler serves the text format. With ?ports=false it leaves out the series of each node and port.
func Handler(take func(context.Context) (Sample, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s, err := take(r.Context())
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		registry := prometheus.NewRegistry()
		registry.MustRegister(&s, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		families, err := registry.Gather()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		for _, family := range families {
			_, _ = expfmt.MetricFamilyToText(w, family) // it fails only if the scraper has gone
		}
		if r.URL.Query().Get("ports") != "false" {
			writePorts(w, s.Fabric, s.Counters)
		}
	})
}

// Describe implements prometheus.Collector.
func (*Sample) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s *Sample) Collect(out chan<- prometheus.Metric) {
	c, smps, sa := collector(out), s.Manager.SMPs, s.Manager.SA
	c.gauge("ready", "1 once the manager has finished starting up.", truth(s.Status.Ready()))
	c.gauge("passive", "1 while the manager is observing or standing by.", truth(s.Status.Passive()))
	c.gauge("master", "1 if this manager is the master of a subnet that is up.", truth(s.Status.Up != nil && s.Status.Stopped == nil && !s.Status.Passive()))
	c.gauge("switches", "Switches in the fabric.", float64(s.Status.Switches))
	c.gauge("adapters", "Adapters and routers in the fabric.", float64(s.Status.Adapters))
	c.gauge("links", "Links in the fabric.", float64(s.Status.Links))
	c.gauge("inactive_links", "Links that are not Active.", float64(s.Status.Inactive))
	causes, actions := map[string]float64{}, map[string]float64{}
	for _, p := range s.Status.Problems {
		causes[p.Cause]++
	}
	for _, h := range s.Status.Holds {
		actions[string(h.Action)]++
	}
	c.gauges("problems", "Problems that have not cleared.", "cause", causes)
	c.gauges("holds", "Links and switches that are kept out of use.", "action", actions)

	if up := s.Status.Up; up != nil {
		c.gauge("bring_up_seconds", "How long this manager took to bring the subnet up.", up.Seconds)
	}
	c.histogram("sweep", "How long sweeps took.", &s.Manager.Sweeps)
	c.histogram("repair", "The time from the first sign of a loss to its last new route.", &s.Manager.Repairs)
	c.histogram("sa_latency", "The time from a request to the subnet administrator to its answer.", &sa.Latency)

	c.gauge("mads_in_flight", "SMPs and GMPs that await an answer.", float64(smps.InFlight))
	c.gauge("mads_waiting", "SMPs and GMPs that wait their turn.", float64(smps.Waiting))
	c.gauge("smp_window", "How many SMPs may be under way.", float64(smps.Window))
	c.counter("smps", "SMPs sent, retries included.", smps.Sent)
	c.counter("smp_retries", "SMPs sent again.", smps.Retries)
	c.counter("smp_timeouts", "SMPs that were never answered.", smps.Timeouts)
	c.counter("gmps", "GMPs sent to read counters, retries included.", smps.GMPs)
	c.counter("mads_dropped", "SMPs and GMPs for which there was no room.", smps.Dropped)
	c.counter("traps", "Traps received.", s.Manager.Traps)
	c.counter("sa_requests", "Requests to the subnet administrator.", sa.Requests)
	c.counter("sa_unanswered", "Requests that it left unanswered.", sa.Unanswered)

	seq, stored := s.Fabric.Position.Seq, s.Status.Log.Head.Seq
	c.counter("events", "Events recorded since the log began.", seq)
	c.gauge("log_lag_events", "Events that are not yet on disk.", float64(seq-min(stored, seq)))
	c.gauge("log_bytes", "The size of the log.", float64(s.Status.Log.Bytes))
	c.gauge("log_failing", "1 while events cannot be stored.", truth(s.Status.LogError != ""))
	if stream := s.Status.Stream; stream != nil {
		c.gauge("stream_lag_events", "Events that are on disk, and not yet on NATS.", float64(stream.Lag))
		c.gauge("stream_failing", "1 while events cannot be published.", truth(stream.Error != ""))
	}
	if t := s.Counters; t != nil {
		c.gauge("counters_pass_seconds", "How long the last pass over the port counters took.", t.Took.Seconds())
		c.gauge("counters_period_seconds", "The time between passes.", t.Period.Seconds())
		c.gauge("counters_timestamp_seconds", "When the last pass ended.", float64(t.Finished.UnixMilli())/1000)
		c.gauge("counters_unread_ports", "Ports whose counters the last pass could not read.", float64(t.Unread))
	}
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

type collector chan<- prometheus.Metric

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("weft_"+name, help, labels, nil)
}

func (c collector) gauge(name, help string, value float64) {
	c <- prometheus.MustNewConstMetric(describe(name, help), prometheus.GaugeValue, value)
}

func (c collector) gauges(name, help, label string, values map[string]float64) {
	for which, value := range values {
		c <- prometheus.MustNewConstMetric(describe(name, help, label), prometheus.GaugeValue, value, which)
	}
}

func (c collector) counter(name, help string, value uint64) {
	c <- prometheus.MustNewConstMetric(describe(name+"_total", help), prometheus.CounterValue, float64(value))
}

func (c collector) histogram(name, help string, t *actors.Timings) {
	buckets := map[float64]uint64{}
	for i, count := range t.Buckets {
		buckets[t.Bound(i).Seconds()] = count
	}
	c <- prometheus.MustNewConstHistogram(describe(name+"_seconds", help), t.Count, t.Total.Seconds(), buckets)
}
