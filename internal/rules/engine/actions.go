package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/rules"
)

// message is what a webhook, a program or a subscriber is told.
type message struct {
	Fabric events.Fabric `json:"fabric"`
	*events.RuleFired
	Host  string       `json:"host"`
	Text  string       `json:"text"`
	Event events.Event `json:"event"`
}

func (e *Engine) act(m *rules.Match) error {
	r := m.Rule
	ctx, cancel := context.WithTimeout(e.ctx, r.Patience())
	defer cancel()
	told := message{cmp.Or(e.Fabric, events.DefaultFabric), m.Firing(), fabric.ShortName(m.Subject.Name), oneLine(m.Event.Body.String()), m.Event}
	body, err := json.Marshal(told)
	switch {
	case err != nil:
	case r.Webhook != nil && r.Webhook.Chat:
		err = post(ctx, r.Webhook.URLFile, told.chat())
	case r.Webhook != nil:
		err = post(ctx, r.Webhook.URLFile, body)
	case len(r.Run) > 0:
		err = run(ctx, r.Run, told.environment(), body)
	case r.Publish != "":
		err = e.Publish(ctx, r.Publish, body)
	default:
		hold := events.Hold{OnPort: told.OnPort, Peer: m.Peer, Action: events.HoldAction(told.Action), Reason: fmt.Sprintf("by rule %s, after event %d", r.Name, told.Trigger)}
		err = e.Automate(ctx, actors.RuleStep{Isolate: &actors.Isolation{Hold: hold, For: cmp.Or(r.Drain, r.Disable).For}})
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("it did not finish within its timeout of %v: %w", r.Patience(), err)
	}
	return err
}

// oneLine leaves nothing that a terminal, an environment or JSON would take for more than text.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, text)
}

// chat puts the sentence, which quotes hosts, in a code span, where it can mention no one and link to nothing.
func (m message) chat() []byte {
	inert := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'")
	body, _ := json.Marshal(map[string]string{"text": fmt.Sprintf("Weft (%s), rule %s: `%s`", m.Fabric, m.Rule, inert.Replace(m.Text))})
	return body
}

func (m message) environment() []string {
	return []string{
		"WEFT_FABRIC=" + string(m.Fabric), "WEFT_RULE=" + m.Rule, fmt.Sprint("WEFT_COUNT=", m.Count),
		"WEFT_KIND=" + string(m.Event.Body.Kind()), fmt.Sprint("WEFT_SEQ=", m.Trigger), "WEFT_TEXT=" + m.Text,
		"WEFT_GUID=" + m.Port.GUID.String(), fmt.Sprint("WEFT_PORT=", m.Port.Num),
		"WEFT_NODE=" + oneLine(m.Port.Name), "WEFT_HOST=" + oneLine(m.Host),
	}
}

// post tries once, since a request that fails may still have been acted on. No error quotes the URL.
func post(ctx context.Context, urlFile string, body []byte) error {
	address, err := config.ReadURL(urlFile)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return fmt.Errorf("the URL in %s cannot be used", urlFile)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		if quoting, ok := errors.AsType[*url.Error](err); ok {
			err = quoting.Err
		}
		return fmt.Errorf("posting to the URL in %s: %w", urlFile, err)
	}
	if _ = response.Body.Close(); response.StatusCode/100 != 2 {
		return fmt.Errorf("the URL in %s answered %d %s", urlFile, response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

// run starts a program with the arguments that the rule gives, and no others.
func run(ctx context.Context, argv, environment []string, input []byte) error {
	var complaint tail
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stderr = append(os.Environ(), environment...), bytes.NewReader(append(input, '\n')), &complaint
	// In a group of its own, it ends with all that it started.
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	if text := strings.TrimSpace(string(complaint)); text != "" {
		return fmt.Errorf("%s: %w: %s", argv[0], err, text)
	}
	return fmt.Errorf("%s: %w", argv[0], err)
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(b []byte) (int, error) {
	const kept = 300
	*t = append(*t, b...)
	*t = (*t)[max(len(*t)-kept, 0):]
	return len(b), nil
}
