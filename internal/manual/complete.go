package manual

import (
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// Script has a shell ask weft complete, and offer files where that gives nothing.
func Script(shell string) string {
	return map[string]string{
		"bash": `_weft() { mapfile -t COMPREPLY < <(weft complete "${COMP_WORDS[@]:1:COMP_CWORD-1}" "$2"); }
complete -o default -F _weft weft`,
		"zsh": `#compdef weft
_weft() { compadd -- ${(f)"$(weft complete "${(@)words[2,CURRENT-1]}" "$PREFIX")"} || _files; }
if [[ $funcstack[1] == _weft ]]; then _weft; else compdef _weft weft; fi`,
		"fish": `function __weft
    set -l word (commandline -ct)
    weft complete (commandline -opc)[2..] "$word" | string match '*'; or __fish_complete_path "$word"
end
complete -c weft -f -a '(__weft)'`,
	}[shell]
}

// Complete lists the commands, flags or choices that the last of the words may be the start of.
func Complete(n *kong.Node, words []string) []string {
	if len(words) == 0 {
		return nil
	}
	var pending *kong.Flag // whose value comes next
	last := words[len(words)-1]
	for _, word := range words[:len(words)-1] {
		switch i := slices.IndexFunc(n.Children, func(child *kong.Node) bool { return child.Name == word }); {
		case word == "=": // bash makes it a word
		case pending != nil:
			pending = nil
		case i >= 0:
			n = n.Children[i]
		default:
			if flag := flagsOf(n)[word]; flag != nil && !flag.IsBool() {
				pending = flag
			}
		}
	}
	var all []string
	switch {
	case pending != nil:
		all = pending.EnumSlice()
	case strings.HasPrefix(last, "-"):
		for name := range flagsOf(n) {
			all = append(all, name)
		}
	case len(n.Positional) > 0:
		all = n.Positional[0].EnumSlice()
	default:
		for _, child := range n.Children {
			if !child.Hidden {
				all = append(all, child.Name)
			}
		}
	}
	slices.Sort(all)
	return slices.DeleteFunc(all, func(word string) bool { return word == "" || !strings.HasPrefix(word, last) })
}

func flagsOf(n *kong.Node) map[string]*kong.Flag {
	flags := map[string]*kong.Flag{}
	for _, flag := range slices.Concat(n.AllFlags(true)...) {
		flags["--"+flag.Name] = flag
	}
	return flags
}
