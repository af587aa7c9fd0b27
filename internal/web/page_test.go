package web_test

import (
	"bufio"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/weft-fabric/weft/internal/daemon"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
)

type object = map[string]any

// browser is a headless Chromium, driven by the WebDriver protocol.
type browser struct{ *manager }

func openBrowser(t *testing.T) browser {
	testenv.Need(t, "chromium", "chromedriver")
	b := browser{&manager{T: t, client: &http.Client{}}}
	profile, driver := t.TempDir(), exec.Command("chromedriver", "--port=0")
	out, err := driver.StdoutPipe()
	b.must(err)
	b.must(driver.Start())
	t.Cleanup(func() { _, _ = driver.Process.Kill(), driver.Wait() })
	for lines := bufio.NewScanner(out); b.url == "" && lines.Scan(); {
		if port := regexp.MustCompile(`successfully on port (\d+)`).FindStringSubmatch(lines.Text()); port != nil {
			b.url = "http://127.0.0.1:" + port[1]
		}
	}
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--disable-dev-shm-usage", "--window-size=1280,800", "--user-data-dir=" + profile,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	session := b.post("/session", object{"capabilities": object{"alwaysMatch": object{"goog:chromeOptions": object{"args": args}, "timeouts": object{"script": 120_000}}}})
	b.url += "/session/" + decode[struct{ Value struct{ SessionID string } }](b.manager, session).Value.SessionID
	return b
}

func (b browser) post(path string, request object) string {
	b.Helper()
	text, _ := json.Marshal(request)
	return b.expect(http.StatusOK, "", "POST "+path, string(text))
}

type point struct{ X, Y int }

// play runs one of the scenes in testdata, inside the page. Some tell where to point next.
func (b browser) play(scene string) point {
	b.Helper()
	scenes, err := os.ReadFile("testdata/scenes.js")
	b.must(err)
	reply := b.post("/execute/sync", object{"script": string(scenes) + "return scenes[arguments[0]](arguments[1]);", "args": []string{scene, hostile}})
	return decode[struct{ Value point }](b.manager, reply).Value
}

func (b browser) act(device string, actions ...object) {
	b.Helper()
	b.post("/actions", object{"actions": []object{{"type": device, "id": device, "actions": actions}}})
}

// press clicks, or drags up by some pixels and comes to rest.
func (b browser) press(at point, up int) {
	b.Helper()
	b.act("pointer", object{"type": "pointerMove", "x": at.X, "y": at.Y}, object{"type": "pointerDown", "button": 0},
		object{"type": "pointerMove", "x": at.X, "y": at.Y - up}, object{"type": "pause", "duration": 2 * up}, object{"type": "pointerUp", "button": 0})
}

func TestThePage(t *testing.T) {
	b := openBrowser(t)
	defer b.call("DELETE ", "")
	m := start(t, "ft2:8", daemon.Options{})
	b.post("/url", object{"url": m.url})
	b.play("start")
	for _, key := range "onerror\ue007" { // and Enter
		b.act("key", object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	b.play("found")
	b.play("trace")
	m.on(func(f *sim.Fabric) error { return f.Kill(m.guid("leaf1")) })
	b.play("history")
	m.stop()
	b.play("alone")

	b.post("/url", object{"url": start(t, "ft3:16:8", daemon.Options{}).url})
	b.press(b.play("grouped"), 0)
	hosts := b.play("opened")
	b.act("wheel", object{"type": "scroll", "x": hosts.X, "y": hosts.Y, "deltaX": 0, "deltaY": -1200})
	b.press(b.play("close"), 50)
	host := b.play("dragged")
	b.act("pointer", object{"type": "pointerMove", "x": host.X, "y": host.Y})
	b.press(b.play("pointed"), 0)
	b.play("picked")
	b.play("grouped")
}
