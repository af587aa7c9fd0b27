package formats

import "strings"

// LoadTexts is Load with no disk, for the fuzzer's sake.
func LoadTexts(texts ...string) (*Files, error) {
	f := &Files{library: library{searched: true}, Sources: []Source{{}}}
	for _, text := range texts {
		if err := f.read("text", strings.NewReader(text), false); err != nil {
			return nil, err
		}
	}
	return f, f.finish(nil)
}
