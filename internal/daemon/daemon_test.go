package daemon

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"
)

func TestAHungDiskDoesNotHoldUpTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if err := within(func() error { return io.ErrShortWrite }); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("a failed write gives %v", err)
		}
		disk := make(chan error)
		defer close(disk)
		if within(func() error { return <-disk }) == nil {
			t.Error("a hung write passes for done")
		}
	})
}
