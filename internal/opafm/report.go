package opafm

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/internal/migrate"
	"github.com/weft-fabric/weft/transport/mad"
)

func (e *element) settle(fate migrate.Fate, format string, args ...any) {
	if e != nil {
		e.fate, e.note = fate, fmt.Sprintf(format, args...)
	}
}

func (e *element) carry(format string, args ...any)   { e.settle(migrate.Carried, format, args...) }
func (e *element) dismiss(format string, args ...any) { e.settle(migrate.Needless, format, args...) }
func (e *element) lose(format string, args ...any)    { e.settle(migrate.Unsupported, format, args...) }

var secretTag = regexp.MustCompile(`(?i)(^|[^pq])_?key$`)

// shown is a value as it may be printed.
func (e *element) shown() string {
	if secretTag.MatchString(e.tag) {
		return fmt.Sprint(mad.Key(0))
	}
	return e.text
}

// report lists what became of a section's settings. A path leaves out the sections that only say whom a setting is for.
func (m *importer) report(section *element, name, path string) {
	for _, e := range section.children {
		name, path := name+e.tag, path+strings.ToLower(e.tag)
		for _, own := range slices.Concat(e.all("Name"), e.all("Shared/Name")) {
			if !e.is("Shared") {
				name += fmt.Sprintf("[%.64s]", own.text)
				break
			}
		}
		if e.fate == "" {
			judge(e, path)
		}
		switch {
		case e.fate != "":
			m.Options = append(m.Options, &migrate.Option{Line: e.line, Name: name, Value: e.shown(), Fate: e.fate, Note: e.note})
		case slices.Contains([]string{"common", "fm", "shared", "sm"}, path):
			m.report(e, name+"/", "")
		default:
			m.report(e, name+"/", path+"/")
		}
	}
}

// judge settles a setting that no step took. It leaves a section alone, unless all of it is needless.
func judge(e *element, path string) {
	usual, isFixed := fixedValue(path)
	number, err := strconv.ParseUint(e.text, 0, 64)
	switch reason := needless.Of(path); {
	case reason != "":
		e.dismiss("%s", reason)
	case e.children != nil:
	case e.text == "":
		e.dismiss("it is empty")
	case isFixed && (e.says(usual) || err == nil && strconv.FormatUint(number, 10) == usual):
		e.dismiss("it has its usual value, and Weft has no such setting")
	case isFixed:
		e.lose("%s", cmp.Or(remedies[path], "Weft has no such setting, and keeps to its own value"))
	default:
		e.lose("%s", cmp.Or(remedies[path], "Weft has nothing like it; it may be misspelt, or of another release"))
	}
}

func fixedValue(path string) (value string, ok bool) {
	for setting := range strings.FieldsSeq(fixed) {
		if name, value, _ := strings.Cut(setting, "="); strings.EqualFold(name, path) {
			return value, true
		}
	}
	return "", false
}

// needless lists the settings and sections that have no counterpart whatever their value.
var needless = migrate.Reasons{
	{Reason: "Weft keeps an event log in its state folder: see weft events", Options: "Log* *_LogMask SyslogFacility *Debug Debug* DumpCounters " +
		"NodeAppearanceMsgThreshold PortBounceLogLimit TrapLogSuppressTriggerInterval */LogMessageThreshold */Debug"},
	{Reason: "run Weft as a service", Options: "Startup* CoreDump*"},
	{Reason: "Weft sizes its tables, its window and its retries as it goes", Options: "SubnetSize MaxAttempts *RespTimeout SmaBatchSize MaxParallelReqs PsThreads " +
		"CumulativeTimeoutLimit SweepErrorsThreshold SweepAbandonThreshold NeighborNormalRetries LftMultiblock UseAggregateMADs OptimizedBufferControl " +
		"SwitchCascadeActivateEnable DynamicPortAlloc UseCachedNodeData Multicast/MLIDTableCap"},
	{Reason: "Weft follows traps, and reads the fabric back as it goes", Options: "TrapHoldDown ForceAttributeRewrite CheckMftResponses CableInfoPolicy NonRespMaxCount"},
	{Reason: "Weft's standbys follow the master by themselves: see docs/high-availability.md", Options: "MasterPing* DbSyncInterval MonitorStandby ConfigConsistencyCheckLevel"},
	{Reason: "it tunes one of opa-fm's engines, and Weft's need no tuning", Options: "SpineFirstRouting ShortestPathBalanced ForceRebalance FatTreeTopology " +
		"DGShortestPathTopology HypercubeTopology MeshTorusTopology Multicast/RootSelectionAlgorithm Multicast/MinCostImprovement Multicast/EnablePruning"},
	{Reason: "it counts only for the Fabric Executive, whose Start is reported by itself", Options: "Ssl* Fe/*"},
	{Reason: "Weft reads counters by itself: see docs/monitoring.md", Options: "Pm/* PmPortGroups"},
	{Reason: "it counts only with Enable, which is reported by itself", Options: "CongestionControl/Switch CongestionControl/Fi SmAppliances/Appliance*"},
	{Reason: "Weft counts error traps over a minute", Options: "TrapThresholdMinCount"},
	{Reason: "it counts only with McDosThreshold, which is reported by itself", Options: "McDosInterval McDosAction"},
}

// fixed lists settings that Weft lacks, with the values that opa-fm ships.
const fixed = `LmcE0=0 LID=0 IgnoreTraps=0 McDosThreshold=0 DsapInUse=0 NoReplyIfBusy=0 QueryValidation=0 EnforceVFPathRecord=1 PathSelection=Minimal
	SmaSpoofingCheck=1 NeighborFWAuthenEnable=0 MulticastMask=4 TimerScalingEnable=0 LoopTestOn=0 LoopbackMode=0 SkipAttributeWrite=0
	SwitchLifetime=33ms HoqLife=8ms VLStallCount=7 VL15FlowControlDisable=1 VL15CreditRate=18 MinSharedVLMem=0 DedicatedVLMemMulti=1
	WireDepthOverride=-1 ReplayDepthOverride=-1 Preemption/SmallPacket=256 Preemption/LargePacket=4096 Preemption/PreemptLimit=4096
	SaRespTime=1s PacketLifetime=1s DynamicPacketLifetime/Enable=1 DynamicPacketLifetime/Hops01=67ms DynamicPacketLifetime/Hops02=134ms
	DynamicPacketLifetime/Hops03=134ms DynamicPacketLifetime/Hops04=268ms DynamicPacketLifetime/Hops05=268ms DynamicPacketLifetime/Hops06=268ms
	DynamicPacketLifetime/Hops07=268ms DynamicPacketLifetime/Hops08=536ms DynamicPacketLifetime/Hops09=536ms
	CongestionControl/Enable=0 SmAppliances/Enable=0 Multicast/DisableStrictCheck=0
	LongTermPortQuarantine/Enable=1 LongTermPortQuarantine/Flapping/WindowSize=15
	LongTermPortQuarantine/Flapping/HighThreshold=25 LongTermPortQuarantine/Flapping/LowThreshold=0
	AdaptiveRouting/Algorithm=2 AdaptiveRouting/ARFrequency=0 AdaptiveRouting/Threshold=3`

var remedies = map[string]string{
	"lid":                      "pin the manager's LID under lids, by its port GUID",
	"lmce0":                    "Weft gives each switch one LID",
	"congestioncontrol/enable": "Weft does not program congestion control",
	"smappliances/enable":      "Weft holds every node to the identity that its neighbour reports",
	"mcdosthreshold":           "Weft disables no port for its multicast requests",
}
