package actors

import (
	"slices"
	"testing"

	"github.com/weft-fabric/weft/internal/sa"
	"github.com/weft-fabric/weft/transport/mad"
)

func TestARefusedAggregateIsAskedForSingly(t *testing.T) {
	var readings []sa.Reading
	for port := range uint8(48) {
		readings = append(readings, sa.Reading{Node: 1, Attribute: mad.AttrSCToVLt, Modifier: mad.STLPorts(port, 1)})
	}
	if _, count := aggregate([]sa.Reading{readings[0], {Node: 2, Attribute: mad.AttrSCToVLt}}); count != 1 {
		t.Errorf("an Aggregate holds %d readings of two nodes", count)
	}
	data, count := aggregate(readings)
	if count != 46 || len(data) > mad.OmniPath.DataRoom(mad.ClassSubnDirected) {
		t.Errorf("%d readings take %d bytes", count, len(data))
	}
	q := &query{singly: map[mad.GUID]bool{}}
	if q.take(readings[:count], nil, mad.StatusBadValue); q.failed || !q.singly[1] || !slices.Equal(q.missing, readings[:count]) {
		t.Errorf("after a refusal the query is %+v", q)
	}
}
