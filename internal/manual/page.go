// Package manual makes the manual page and the shells' completions from the definition of the command line.
package manual

import (
	"fmt"
	"strings"

	"github.com/alecthomas/kong"
)

const closing = `.SH EXIT STATUS
0 when all is well, 1 when the command found a fault, and 2 when it could not do its job.
.SH SEE ALSO
The pages in /usr/share/doc/weft/docs.`

// Page is the manual page, in roff.
func Page(root *kong.Node, release string) string {
	var b strings.Builder
	fmt.Fprintf(&b, ".TH WEFT 8 \"\" \"weft %s\"\n.nh\n.ad l\n.SH NAME\nweft \\- manage an InfiniBand or Omni-Path fabric\n", release)
	fmt.Fprintf(&b, ".SH SYNOPSIS\n.B weft\n.I command\n[flags]\n.SH DESCRIPTION\n%s\nEvery command takes these flags:\n", escape(root.Help))
	writeValues(&b, root)
	b.WriteString(".SH COMMANDS\n")
	for _, command := range root.Leaves(true) {
		fmt.Fprintf(&b, ".SS weft %s\n%s\n", escape(command.Summary()), escape(command.Help))
		for n := command; n != root; n = n.Parent {
			writeValues(&b, n)
		}
	}
	return b.String() + closing
}

func writeValues(b *strings.Builder, n *kong.Node) {
	item := func(label string, v *kong.Value) {
		help := kong.DefaultHelpValueFormatter(v)
		if v.Default != "" && !strings.Contains(label, v.Default) {
			help += " The default is " + v.Default + "."
		}
		fmt.Fprintf(b, ".TP\n\\fB%s\\fR\n%s\n", escape(label), escape(help))
	}
	for _, arg := range n.Positional {
		item(arg.Summary(), arg)
	}
	for _, flag := range n.Flags {
		if !flag.Hidden {
			item(flag.String(), flag.Value)
		}
	}
}

// escape keeps text from being taken for a request, or set with typographic dashes and quotes.
func escape(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, `"`, `\(dq`, "'", `\(aq`, "^", `\(ha`, "\n", " ").Replace(text)
}
