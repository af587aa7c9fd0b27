package shapes

import (
	"cmp"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// LoadFor is Load, then For.
func LoadFor(dialect mad.Dialect, spec string) (*fabric.Fabric, error) {
	model, err := Load(spec)
	if err != nil {
		return nil, err
	}
	return For(dialect, model)
}

// For suits a model to a simulator of the given dialect. For Omni-Path it copies the nodes and cables of
// an InfiniBand model, with the GUIDs that opa-fm demands: a node's names a vendor, and a port's follows from its node's.
func For(dialect mad.Dialect, model *fabric.Fabric) (suited *fabric.Fabric, err error) {
	branded := func(guid mad.GUID) mad.GUID {
		if guid>>32 == 0 {
			return mad.VendorIntel<<40 | guid
		}
		return guid
	}
	if dialect != mad.OmniPath || model.IDs() == 0 || model.Sorted()[0].VendorID == mad.VendorIntel {
		return model, nil
	}
	suited = fabric.New()
	add := func(body events.Body) { err = cmp.Or(err, suited.Add(body)) }
	at := func(ref events.Port) events.Port {
		ref.GUID = branded(ref.GUID)
		return ref
	}
	for n := range model.Nodes() {
		hardware := n.Hardware
		hardware.SystemGUID = branded(hardware.SystemGUID)
		add(&events.NodeFound{OnNode: events.OnNode{Node: at(n.PortRef(0)).Node}, Hardware: hardware})
		for num := range n.EndPorts() {
			guid := branded(n.GUID)
			if !n.IsSwitch() {
				guid = guid.HFIPort(num)
			}
			add(&events.PortDescribed{OnPort: events.OnPort{Port: at(n.PortRef(num))}, PortGUID: guid})
		}
	}
	for a, b := range model.Links() {
		add(&events.LinkUp{OnLink: events.OnLink{A: at(model.Ref(a)), B: at(model.Ref(b))}, Signal: model.Port(a).Signal})
	}
	return suited, err
}
