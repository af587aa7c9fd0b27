package bench

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/weft-fabric/weft/events/stream"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/transport/bus"
	"github.com/weft-fabric/weft/transport/mad"
)

//go:embed itinerary.txt
var itinerary string

// tourPolicy takes the digit that ends the names of the hosts in one partition.
const tourPolicy = `
groups:
  red: {names: ["*0"]}
  blue: {names: ["*%d"]}
partitions:
  - {name: default, pkey: 0x7fff, members: [all=full], ipoib: true}
  - {name: red, pkey: 0x10, members: [red=full], secured: false, ipoib: true}
  - {name: blue, pkey: 0x11, members: [blue=full], secured: false, ipoib: true}
keys: {sa-key-file: ../sa_key}
rules:
  - {name: flapping, on: link.down, count: 3, within: 10m, drain: {for: 1h}, dry-run: true}
`

// prepare writes the tour's files, and chooses what the itinerary's names stand for.
func (t *tour) prepare() error {
	defer debug.FreeOSMemory()
	model, err := shapes.Load(t.Fabric)
	if err != nil {
		return err
	}
	all := hosts(model)
	link, err := victim(model, model.Node(1).GUID, Link)
	if err != nil {
		return err
	}
	model.ByGUID(link.GUID).VendorID = mad.VendorMellanox // whose switches tell of their cables
	far := all[len(all)-1]
	guid := model.Port(far).GUID
	t.names = strings.NewReplacer(
		"$NEAR", model.Node(all[1].Node).GUID.String(), "$FAR", model.Node(far.Node).GUID.String(),
		"$LEAF", link.GUID.String(), "$PORT", fmt.Sprint(link.Num), "$SPINE", model.Node(model.ByGUID(link.GUID).Ports[link.Num].Peer.Node).GUID.String(),
		"$LID", fmt.Sprint(len(all)), "$GUID", guid.String(), "$GID", mad.NewGID(mad.DefaultPrefix, guid).String(), "$SIM", "--ibsim "+t.socket)
	if t.addresses, err = rig.FreeAddresses(2 * len(t.managers)); err != nil {
		return err
	}
	write := func(path, text string) error { return os.WriteFile(path, []byte(text), 0o600) }
	for i := range t.managers {
		err := os.Mkdir(t.state(i), 0o700)
		path, peerErr := rig.PeerConfig(t.state(i), t.addresses[:len(t.managers)], i, t.token)
		peers, readErr := os.ReadFile(path)
		if err := cmp.Or(err, peerErr, readErr, write(path, string(peers)+fmt.Sprintf(tourPolicy, 1)),
			write(filepath.Join(t.state(i), "other.yaml"), string(peers)+fmt.Sprintf(tourPolicy, 2))); err != nil {
			return err
		}
	}
	file, err := os.Create(filepath.Join(t.dir, "fabric.ibnd"))
	if err != nil {
		return err
	}
	return errors.Join(formats.WriteIBNetDiscover(file, formats.SeenFrom(model, model.Node(1).End(0))), file.Close(),
		write(filepath.Join(t.dir, "opensm.conf"), "sm_priority 1\n"), write(filepath.Join(t.dir, "sa_key"), "5a\n"))
}

// request asks over HTTP.
func (t *tour) request(ctx context.Context, v *Visit, method, path, body string) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+t.addresses[len(t.managers)+t.watched]+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+t.token)
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(reply.Body)
		return fmt.Errorf("%s: %.200s", reply.Status, text)
	}
	_, err = io.Copy(v, reply.Body)
	return err
}

// command asks over NATS.
func (t *tour) command(ctx context.Context, v *Visit, name, body string) error {
	var access stream.Access
	text, err := os.ReadFile(filepath.Join(t.state(t.watched), bus.OperatorFile))
	if err := cmp.Or(err, json.Unmarshal(text, &access)); err != nil {
		return err
	}
	conn, err := nats.Connect(access.URL, nats.UserInfo(access.User, access.Password))
	if err != nil {
		return err
	}
	defer conn.Close()
	reply, err := conn.RequestWithContext(ctx, access.Fabric.ControlSubject(name), []byte(body))
	if err != nil {
		return err
	}
	if v.Bytes = int64(len(reply.Data)); reply.Header.Get(micro.ErrorHeader) != "" {
		return errors.New(string(reply.Data))
	}
	return nil
}

// snapshot takes the fabric as a new consumer of the stream does.
func (t *tour) snapshot(ctx context.Context, v *Visit) error {
	defer debug.FreeOSMemory()
	consumer, err := stream.Dial(t.state(t.watched))
	if err != nil {
		return err
	}
	defer consumer.Close()
	snapshot, err := consumer.Snapshot(ctx)
	for _, e := range snapshot.Events {
		err = cmp.Or(err, json.NewEncoder(v).Encode(e))
	}
	return err
}
