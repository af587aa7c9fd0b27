package main

import (
	"strings"
	"testing"

	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/serve/servetest"
)

func TestSimRefusals(t *testing.T) {
	for _, c := range []struct{ line, want string }{
		{"serve ft2:4 --loss 5", "from 0 to 1"},
		{"serve ft2:4 --latency=-1ms", "latency (-1ms)"},
		{"serve ft2:4 --queue-depth=-1", "queue depth"},
		{"serve ft2:4 --target leaf0", "name an adapter"},
		{"serve ft2:4 --target nobody", `"nobody"`},
		{"serve missing.net", "missing.net"},
		{"exec sh", "weft sim serve"},
		{"exec no-such-program", "install it"},
	} {
		var stdout, stderr strings.Builder
		args := append(strings.Fields("sim "+c.line), "--ibsim", rig.SocketName())
		if status := execute(t.Context(), args, &stdout, &stderr); status != exitFailed || !strings.Contains(stderr.String(), c.want) {
			t.Errorf("weft sim %s: status %d and %q, want a refusal with %q", c.line, status, stderr.String(), c.want)
		}
	}
}

func TestSimConsole(t *testing.T) {
	server := servetest.Serve(t, "ft2:4", sim.Options{}).Server
	for asJSON, want := range map[bool]string{
		false: "sim> sim> #done\nsim> write Kill NODE\nsim> ",
		true:  `{"command":"Unlink leaf0"}` + "\n" + `{"command":"#done","output":"#done"}` + "\n" + `{"command":"Kill","error":"write Kill NODE"}` + "\n",
	} {
		var out strings.Builder
		runConsole(&env{ctx: t.Context(), stdout: &out, json: asJSON}, server, strings.NewReader("Unlink leaf0\r\n#done\nKill\nQuit\n"))
		if out.String() != want {
			t.Errorf("the console printed %q, want %q", out.String(), want)
		}
	}
}
