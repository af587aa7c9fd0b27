package formats_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/transport/mad"
)

func slurmConf(t *testing.T, shape string, renamed map[string]string) (*fabric.Fabric, string) {
	t.Helper()
	f, err := shapes.Generate(shape)
	if err != nil {
		t.Fatal(err)
	}
	names := map[mad.GUID]string{}
	for old, name := range renamed {
		names[f.Node(f.Match(old)[0].Node).GUID] = name
	}
	var text strings.Builder
	if err = (&formats.Model{Fabric: f}).Rename(names); err == nil {
		err = formats.WriteSlurm(&text, f)
	}
	if err != nil {
		t.Fatal(err)
	}
	return f, text.String()
}

func TestSlurmTakesOnlyNamesThatAreNames(t *testing.T) {
	f, got := slurmConf(t, "ft2:4", map[string]string{
		"node00000": "n[1-9],x mlx5_0", "node00001": "gpu1.example.org HCA-1", "node00002": "MT4123 ConnectX6 Mellanox Technologies",
		"node00004": "gpu2 mlx5_0", "node00005": "gpu3 mlx5_0", "node00006": "gpu2 mlx5_1", "node00007": "gpu3 mlx5_1", "leaf1": "spine1",
	})
	leaf := fmt.Sprintf("_%016x_", uint64(f.Node(f.Attachment(f.Node(f.Match("node00003")[0].Node).End(1)).Node).GUID))
	want := "SwitchName=leaf0 Nodes=gpu1\nSwitchName=leaf2 Nodes=gpu[2-3]\nSwitchName=" + leaf + " Nodes=node00003\n" +
		"SwitchName=spine0 Switches=" + leaf + ",leaf[0,2]\n"
	if !strings.HasSuffix(got, want) || strings.Count(got, "# Left out") != 2 {
		t.Errorf("got:\n%swant it to end in:\n%s", got, want)
	}
}

func TestSlurmAcceptsTheTopology(t *testing.T) {
	testenv.Need(t, "slurmctld")
	complaint := regexp.MustCompile(`Invalid hostnames|lack access|no switch can reach`)
	for _, shape := range []string{"ft3:8:4", "torus:2:2:2:8"} { // of 64 hosts each
		_, conf := slurmConf(t, shape, nil)
		if said := slurmctld(t, conf); complaint.MatchString(said) {
			t.Errorf("of\n%sslurmctld says:\n%s", conf, said)
		}
		if topless := conf[:strings.LastIndex(conf, "SwitchName")]; !complaint.MatchString(slurmctld(t, topless)) {
			t.Errorf("slurmctld does not miss the top of %s", shape)
		}
	}
}

// slurmctld returns what the controller logs as it starts. Its nodes are yet to come, so it calls none.
func slurmctld(t *testing.T, topology string) (said string) {
	dir := filepath.Dir(testenv.File(t, "topology.conf", topology))
	me, _ := user.Current()
	host, _ := os.Hostname()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	free.Close()
	conf := fmt.Sprintf("ClusterName=test\nSlurmctldHost=%s(127.0.0.1)\nSlurmctldPort=%d\nCommunicationParameters=NoCtldInAddrAny,NoInAddrAny\n"+
		"SlurmUser=%s\nAuthType=auth/none\nCredType=cred/none\nStateSaveLocation=%s\nSlurmctldPidFile=%[4]s/pid\n"+
		"TopologyPlugin=topology/tree\nNodeName=node[00000-00063] State=FUTURE\nPartitionName=all Nodes=ALL\n",
		host, free.Addr().(*net.TCPAddr).Port, me.Username, dir)
	if err := os.WriteFile(filepath.Join(dir, "slurm.conf"), []byte(conf), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	cmd := exec.CommandContext(ctx, "slurmctld", "-D")
	cmd.Env = append(os.Environ(), "SLURM_CONF="+filepath.Join(dir, "slurm.conf"))
	log, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { cancel(); _ = cmd.Wait() }()
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if said += lines.Text() + "\n"; strings.Contains(said, "Running as primary") {
			return said
		}
	}
	t.Fatalf("slurmctld did not start:\n%s", said)
	return said
}
