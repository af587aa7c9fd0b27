package daemon

import (
	"testing"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/simtest"
)

func TestATenantCannotReleaseWhatATakeoverWithholds(t *testing.T) {
	f := fabric.New()
	add := func(tenants []policy.Tenant) []policy.Tenant {
		return append(tenants, policy.Tenant{PKey: 0x20, GUID: 7, As: policy.Full})
	}
	if err := f.Add(simtest.Configuration(t, "partitions: {name: a, pkey: 0x10, members: all=full}").Record()); err != nil {
		t.Fatal(err)
	}
	if c, err := withTenants(f, add); err != nil || len(c.Policy.Tenants) != 1 {
		t.Fatalf("got %v, %v", c, err)
	}
	if err := f.Add(&events.ProblemRaised{Problem: events.Problem{Cause: actors.CauseWithheld, Text: "run weft apply"}}); err != nil {
		t.Fatal(err)
	}
	if c, err := withTenants(f, add); c != nil || err == nil {
		t.Errorf("got %v, %v", c, err)
	}
}
