package bench

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

const partitionsFile, weftQoSFile, openSMQoSFile = "partitions.conf", "qos.yaml", "qos.conf"

// writePolicy deals the hosts out until each has a partition and each partition a host.
// All stay full members of the default partition, so that every pair has a path to ask for.
func (t *track) writePolicy(model *fabric.Fabric) error {
	all, text := hosts(model), []byte("Default=0x7fff,ipoib: ALL=full;\n")
	t.tenants = map[mad.GUID][]mad.PKey{}
	for i := range t.Partitions {
		text = fmt.Appendf(text, "tenant%d=%#x,ipoib: ", i, i+1)
		for seat := i; len(all) > 0 && seat < max(len(all), t.Partitions); seat += t.Partitions {
			guid := model.Port(all[seat%len(all)]).GUID
			t.tenants[guid] = append(t.tenants[guid], mad.PKey(i+1)|mad.FullMember)
			text = fmt.Appendf(text, "%v=full, ", guid)
		}
		text = append(text[:len(text)-len(", ")], ";\n"...)
	}
	write := func(name, text string) error { return os.WriteFile(filepath.Join(t.dir, name), []byte(text), 0o600) }
	// Like Weft, OpenSM is to set many SL-to-VL tables with one SMP where a switch can take that.
	return errors.Join(write(partitionsFile, string(text)), write(weftQoSFile, "qos: {}\n"), write(openSMQoSFile, "qos TRUE\nuse_optimized_slvl TRUE\n"))
}

func (o Options) weftPolicy(dir string) []string {
	return o.policyFlags(dir, "--partitions", "--config", weftQoSFile)
}

func (o Options) openSMPolicy(dir string) []string {
	return o.policyFlags(dir, "-P", "-F", openSMQoSFile)
}

func (o Options) policyFlags(dir, partitions, config, qosFile string) (flags []string) {
	if o.Partitions > 0 {
		flags = []string{partitions, filepath.Join(dir, partitionsFile)}
	}
	if o.QoS {
		flags = append(flags, config, filepath.Join(dir, qosFile))
	}
	return flags
}

// misplaced counts the hosts that hold other keys than they were dealt.
func (t *track) misplaced(f *fabric.Fabric) (ports int) {
	for _, at := range hosts(f) {
		p := f.Port(at)
		held := slices.DeleteFunc(slices.Sorted(slices.Values(p.PKeys)), func(k mad.PKey) bool { return k.Partition() == 0 || k == mad.DefaultPKey || t.OmniPath })
		if !slices.Equal(held, t.tenants[p.GUID]) {
			ports++
		}
	}
	return ports
}
