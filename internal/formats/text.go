package formats

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxText = 32 << 20

// ReadText reads a whole file of settings, with plain line ends.
func ReadText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxText+1))
	if len(text) > maxText {
		err = fmt.Errorf("%s is larger than %d MiB, which no configuration is", path, maxText>>20)
	}
	return tidy(string(text)), err
}
