package client

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// Destination is where a directed route ends.
type Destination struct {
	Route string      `json:"route"`
	LID   mad.LID     `json:"lid"`
	Port  events.Port `json:"port"` // by which the route enters the node

	isSwitch bool
}

func (d Destination) String() string {
	return fmt.Sprintf("%s leads to LID %d, %v", d.Route, d.LID, d.Port)
}

func parseRoute(text string) (path mad.Path, err error) {
	for i, word := range strings.Split(text, ",") {
		port, err := strconv.ParseUint(strings.TrimSpace(word), 10, 8)
		if err != nil || (port == 0) != (i == 0) || port > mad.MaxPorts || i > mad.MaxHops {
			return "", fmt.Errorf("%q is not a directed route: write 0 and then up to %d ports, as in 0,1,19", text, mad.MaxHops)
		}
		if i > 0 {
			path = path.Then(uint8(port))
		}
	}
	return path, nil
}

// Resolve follows a directed route, such as 0,1,19, from the local port through LinkRecords. It sends no SMP along it.
func (c *Client) Resolve(ctx context.Context, route string) (Destination, error) {
	path, err := parseRoute(route)
	if err != nil {
		return Destination{}, err
	}
	if err := c.findManager(ctx); err != nil {
		return Destination{}, err
	}
	at, err := c.destination(ctx, "", c.home.LID)
	for hop := 0; hop < len(path) && err == nil; hop++ {
		at, err = c.follow(ctx, at, path[:hop+1])
	}
	return at, err
}

// follow takes the last hop of path.
func (c *Client) follow(ctx context.Context, from Destination, path mad.Path) (Destination, error) {
	exit := events.Port{Node: from.Port.Node, Num: path[len(path)-1]}
	if !from.isSwitch && len(path) > 1 {
		return from, fmt.Errorf("%v, which is no switch, so the route cannot go on", from)
	}
	if !from.isSwitch && exit != from.Port {
		return from, fmt.Errorf("the route must leave by the local port: start it with 0,%d", from.Port.Num)
	}
	link, err := get(ctx, c, &mad.LinkRecord{FromLID: from.LID, FromPort: exit.Num}, mad.LinkFromLID|mad.LinkFromPort)
	if err != nil {
		return from, err
	}
	if link == nil {
		return from, fmt.Errorf("the route breaks at %v: the subnet administrator knows no link at %v", path, exit)
	}
	to, err := c.destination(ctx, path, link.ToLID)
	to.Port.Num = link.ToPort
	return to, err
}

func (c *Client) destination(ctx context.Context, path mad.Path, lid mad.LID) (Destination, error) {
	node, err := get(ctx, c, &mad.NodeRecord{LID: lid}, mad.RecordLID)
	if err != nil {
		return Destination{}, err
	}
	if node == nil {
		return Destination{}, fmt.Errorf("the subnet administrator shows no node with LID %d, at %v: it may be in another partition", lid, path)
	}
	return Destination{Route: path.String(), LID: lid, Port: endPort(node), isSwitch: node.Info.Type == mad.Switch}, nil
}

// endPort names the port that a NodeRecord is about.
func endPort(r *mad.NodeRecord) events.Port {
	port := events.Port{Node: events.Node{GUID: r.Info.NodeGUID, Name: r.Description.String()}}
	if r.Info.Type != mad.Switch {
		port.Num = r.Info.LocalPortNum
	}
	return port
}
