package shapes

import (
	"errors"
	"fmt"
	"math/rand"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/transport/mad"
)

// fatTree2 is a two-level tree of switches with radix ports, which has room for radix leaves.
func fatTree2(radix, leaves int) (*fabric.Fabric, error) {
	if err := checkRadix(radix); err != nil {
		return nil, err
	}
	if leaves < 1 || leaves > radix {
		return nil, fmt.Errorf("a tree cannot have %d leaves: use 1 to %d", leaves, radix)
	}
	p := newPlan(leaves*(radix/2), radix)
	p.pod(leaves, parallelCables(radix, leaves), "")
	return p.build()
}

// parallelCables is how many cables join a top switch to each of those below it, so that fewer top switches have every port in use.
func parallelCables(radix, below int) int {
	if radix%below == 0 && radix/2%(radix/below) == 0 {
		return radix / below
	}
	return 1
}

// fatTree3 is a three-level tree. Each pod has radix/2 leaves and as many spines.
func fatTree3(radix, pods int) (*fabric.Fabric, error) {
	if err := checkRadix(radix); err != nil {
		return nil, err
	}
	if pods < 1 || pods > mad.MaxPorts {
		return nil, fmt.Errorf("a tree cannot have %d pods: use 1 to %d", pods, mad.MaxPorts)
	}
	half, parallel := radix/2, parallelCables(radix, pods)
	p := newPlan(pods*half*half, radix)
	planes := make([][]*formats.Part, half)
	for i := range planes {
		planes[i] = p.switches(half/parallel, fmt.Sprintf("core%d-", i))
	}
	for pod := range pods {
		for i, spine := range p.pod(half, 1, fmt.Sprintf("%d-", pod)) {
			for _, core := range planes[i] {
				for range parallel {
					p.cable(spine, core)
				}
			}
		}
	}
	return p.build()
}

// torus is a grid of x by y by z switches that wraps around, with hosts on each.
func torus(x, y, z, hosts int) (*fabric.Fabric, error) {
	if err := checkSizes(x, y, z, hosts); err != nil {
		return nil, err
	}
	p, all := direct(x*y*z, hosts)
	stride := 1
	for _, size := range [...]int{x, y, z} {
		for i, sw := range all {
			// A ring of two is one cable, and a ring of one is none.
			if at := i / stride % size; at+1 < size || size > 2 {
				p.cable(sw, all[i+((at+1)%size-at)*stride])
			}
		}
		stride *= size
	}
	return p.build()
}

// random is degree/2 random rings through the same switches, so it is regular and connected.
func random(switches, degree, hosts int) (*fabric.Fabric, error) {
	if err := checkSizes(switches, hosts); err != nil {
		return nil, err
	}
	if switches < 2 || degree < 2 || degree > mad.MaxPorts {
		return nil, fmt.Errorf("a random graph needs 2 switches or more, and a degree from 2 to %d", mad.MaxPorts)
	}
	p, all := direct(switches, hosts)
	random := rand.New(rand.NewSource(1))
	for range degree / 2 {
		ring := random.Perm(len(all))
		for i, at := range ring {
			p.cable(all[at], all[ring[(i+1)%len(ring)]])
		}
	}
	return p.build()
}

// dragonfly has a*h+1 fully connected groups of a switches, with one cable between
// each two groups. A switch has p hosts and h of those cables.
func dragonfly(a, p, h int) (*fabric.Fabric, error) {
	if err := checkSizes(a, a, p, h); err != nil {
		return nil, err
	}
	groups := a*h + 1
	plan, all := direct(groups*a, p)
	for i, sw := range all {
		for _, other := range all[i+1 : (i/a+1)*a] {
			plan.cable(sw, other)
		}
	}
	// Group g's cable to a later group k is its (k-1)th, and k's gth.
	for g := 0; g < groups && plan.err == nil; g++ {
		for k := g + 1; k < groups; k++ {
			plan.cable(all[g*a+(k-1)/h], all[k*a+g/h])
		}
	}
	return plan.build()
}

var errTooLarge = fmt.Errorf("the shape would have more than %d nodes, which is the limit", formats.MaxNodes)

func checkRadix(radix int) error {
	if radix < 2 || radix > mad.MaxPorts {
		return fmt.Errorf("a switch cannot have %d ports: use 2 to %d", radix, mad.MaxPorts)
	}
	return nil
}

// checkSizes takes the factors of a number of nodes.
func checkSizes(factors ...int) error {
	product := 1
	for _, factor := range factors {
		if factor < 1 {
			return errors.New("every size of a shape must be 1 or more")
		}
		if factor > formats.MaxNodes/product {
			return errTooLarge
		}
		product *= factor
	}
	return nil
}

// plan is a shape under construction. After its first error it does nothing.
type plan struct {
	formats.Builder
	radix int
	spare []*formats.Part // hosts with no cable yet
	err   error
}

func newPlan(hosts, radix int) *plan {
	p := &plan{radix: radix}
	p.spare = p.add(mad.Adapter, hosts, "node%05d", 1)
	return p
}

// direct starts a shape in which every switch has hosts.
func direct(switches, hosts int) (*plan, []*formats.Part) {
	p := newPlan(switches*hosts, 0)
	all := p.switches(switches, "sw")
	for _, sw := range all {
		p.attach(sw, hosts)
	}
	return p, all
}

func (p *plan) add(kind mad.NodeType, count int, pattern string, ports int) (parts []*formats.Part) {
	if count > formats.MaxNodes {
		p.err = errTooLarge
	}
	for i := 0; i < count && p.err == nil; i++ {
		var part *formats.Part
		part, p.err = p.Add(kind, fmt.Sprintf(pattern, i), ports)
		parts = append(parts, part)
	}
	if p.err != nil {
		return nil
	}
	return parts
}

func (p *plan) switches(count int, prefix string) []*formats.Part {
	return p.add(mad.Switch, count, prefix+"%d", p.radix)
}

func (p *plan) cable(a, b *formats.Part) {
	if p.err == nil {
		p.err = p.Cable(a, b)
	}
}

func (p *plan) attach(sw *formats.Part, hosts int) {
	for _, host := range p.spare[:hosts] {
		p.cable(host, sw)
	}
	p.spare = p.spare[hosts:]
}

// pod adds leaves with their hosts, and spines that each reach every leaf. It returns the spines.
func (p *plan) pod(leaves, parallel int, suffix string) []*formats.Part {
	lower, upper := p.switches(leaves, "leaf"+suffix), p.switches(p.radix/2/parallel, "spine"+suffix)
	for _, leaf := range lower {
		p.attach(leaf, p.radix/2)
		for _, spine := range upper {
			for range parallel {
				p.cable(leaf, spine)
			}
		}
	}
	return upper
}

func (p *plan) build() (*fabric.Fabric, error) {
	if p.err != nil {
		return nil, p.err
	}
	m, err := p.Build()
	if err != nil {
		return nil, err
	}
	return m.Fabric, nil
}
