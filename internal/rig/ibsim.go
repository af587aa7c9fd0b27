package rig

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
)

// IBSim is Debian's ibsim, running.
type IBSim struct {
	*Process
	Socket string

	input  io.Writer
	output *bufio.Reader
	typed  int
}

// StartIBSim loads a fabric file under a new socket name, and returns once clients can attach.
func StartIBSim(ctx context.Context, dir, file string) (*IBSim, error) {
	file, err := filepath.Abs(file)
	if err != nil {
		return nil, err
	}
	s := &IBSim{Socket: SocketName()}
	// The limits admit a subnet that uses every LID. Memory is touched only as it is used.
	cmd := Command(ctx, dir, s.Socket, "ibsim", "-s", "-N", "50000", "-S", "6000", "-P", "400000", "-L", "49152", file)
	if s.input, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	s.output = bufio.NewReader(output)
	if s.Process, err = Start(cmd, filepath.Join(dir, "ibsim.log")); err != nil {
		return nil, err
	}
	// ibsim opens its sockets before it reads its console.
	if _, err := s.Console("#"); err != nil {
		return nil, err
	}
	return s, nil
}

// Console types one command, such as Unlink "leaf0"[3], waits until it is done, and returns what it printed.
func (s *IBSim) Console(command string) (string, error) {
	// The console echoes comments, so one marks the end of the output.
	const mark, prompt = "#done", "sim>"
	n, _ := fmt.Fprintf(s.input, "%s\n%s\n", command, mark) // a failure shows in the reading
	s.typed += n
	var printed strings.Builder
	for {
		text, err := s.output.ReadString('>')
		if err != nil {
			s.Stop()
			return "", s.Err()
		}
		if strings.Contains(text, mark) {
			return strings.TrimSpace(strings.ReplaceAll(printed.String(), prompt, "")), nil
		}
		printed.WriteString(text)
	}
}

// MADs rises by one for each MAD that a client sends. It counts ibsim's read
// calls, of which the only others are one for each byte typed, and those that loaded the fabric.
func (s *IBSim) MADs() int { return s.procNumber("io", "syscr:") - s.typed }
