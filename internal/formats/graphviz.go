package formats

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/weft-fabric/weft/internal/fabric"
)

// WriteGraphviz writes f as an undirected graph, with the port numbers at the ends of each edge.
func WriteGraphviz(w io.Writer, f *fabric.Fabric) error {
	label := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")
	return buffered(w, func(out *bufio.Writer) {
		fmt.Fprintln(out, "graph fabric {")
		nodes := f.Sorted()
		for _, n := range nodes {
			fmt.Fprintf(out, "\t\"%v\" [label=\"%s\" shape=%s];\n", n.GUID, label.Replace(n.Ref().String()), byType(n, "ellipse", "box", "diamond"))
		}
		for _, n := range nodes {
			for num, p := range n.Links() {
				if peer := f.Node(p.Peer.Node); n.GUID < peer.GUID || n == peer && num < p.Peer.Port {
					fmt.Fprintf(out, "\t\"%v\" -- \"%v\" [taillabel=%d headlabel=%d tooltip=\"%v %v\"];\n", n.GUID, peer.GUID, num, p.Peer.Port, p.Width, p.Speed)
				}
			}
		}
		fmt.Fprintln(out, "}")
	})
}
