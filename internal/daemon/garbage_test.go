package daemon

import "testing"

func TestTheMemoryLimitLeavesRoomForGarbage(t *testing.T) {
	for live := int64(0); live < 8<<30; live += 100 << 20 {
		if limit := memoryLimit(live); limit < live+300<<20 || live < 1400<<20 && limit > 1800<<20 {
			t.Errorf("with %d MB in use the limit is %d MB", live>>20, limit>>20)
		}
	}
}
