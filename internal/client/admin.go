package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/transport/mad"
)

// errCut reports a table of which only the first records arrived.
var errCut = errors.New("the table was cut short, since ibsim carries no more than one MAD: narrow the query, or use weft sim serve")

// query asks for the records that equal a template in the components of a mask.
type query struct {
	Template mad.Record
	Mask     mad.Mask
	Modifier uint32
	Format   mad.Dialect // Omni-Path answers in InfiniBand's too, as far as that has the words
}

// adminRequest asks the subnet administrator. Finding no records is no error.
func (c *Client) adminRequest(method mad.Method, q query, use func([]mad.Record)) request {
	t := q.Format.RecordType(mad.RecordTypeOf(q.Template).Attribute)
	wire := t.Request(method, q.Template, q.Mask, q.Modifier)
	if c.options.SAKey != 0 {
		var h mad.SAHeader
		_ = h.Decode(wire) // made here, so it is whole
		h.SMKey = c.options.SAKey
		h.Encode(wire)
	}
	return request{gsi(c.home.SMLID, c.home.SMSL), wire, func(answer []byte, err error) error {
		var records []mad.Record
		if err == nil && method == mad.GetMulti {
			records, err = mad.RecordTypeFor(mad.AttrPathRecord).Records(answer)
		} else if err == nil {
			records, err = t.Records(answer)
		}
		if err == nil && method != mad.Get && isCut(answer) {
			err = errCut
		}
		if use(records); err == nil || errors.Is(err, mad.StatusNoRecords) {
			return nil
		}
		return fmt.Errorf("asking the subnet administrator at LID %d for %s: %w%s", c.home.SMLID, t.Name, err, c.remedy(err))
	}}
}

// isCut tells whether a table ends where a MAD does without RMPP having said so.
func isCut(answer []byte) bool {
	var h mad.SAHeader
	if len(answer) != mad.Size || h.Decode(answer) != nil || h.Offset == 0 {
		return false
	}
	return mad.SADataSize%(8*int(h.Offset)) != 0 || h.RMPP.PayloadLength == 0
}

func (c *Client) remedy(err error) string {
	switch {
	case errors.Is(err, errSilent) && c.options.SAKey != 0:
		return ": check the SA_Key, since a wrong one is ignored, and that the subnet manager is running"
	case errors.Is(err, errSilent):
		return ": check that the subnet manager is running, and raise --timeout if it is busy"
	case errors.Is(err, mad.StatusNoResources):
		return ": narrow the query"
	case (errors.Is(err, mad.StatusRequestInvalid) || errors.Is(err, mad.StatusDenied)) && c.options.SAKey == 0:
		return ": check the fields; some records also need the SA_Key, from --sa-key-file"
	case errors.Is(err, mad.StatusInsufficientComponents):
		return ": give more fields"
	case errors.Is(err, mad.StatusBadVersion) && c.dialect() == mad.OmniPath:
		return ": Omni-Path has no such record in InfiniBand's format, so use weft lanes or opasaquery"
	}
	return ""
}

// records returns all that match a query. With errCut it returns those that arrived.
func (c *Client) records(ctx context.Context, q query) (records []mad.Record, err error) {
	method := mad.GetTable
	switch q.Template.(type) {
	case *mad.ClassPortInfo:
		method = mad.Get
	case *mad.MultiPathRecord:
		method = mad.GetMulti
	}
	err = c.ask(ctx, c.adminRequest(method, q, func(all []mad.Record) { records = all }))
	return records, err
}

// getEach asks for one record n times, several at once. Use is called for each record found, in any order.
func getEach[R mad.Record](ctx context.Context, c *Client, n int, mask mad.Mask, template func(int) R, use func(int, R)) error {
	return c.askEach(ctx, n, func(i int) request {
		return c.adminRequest(mad.Get, query{Template: template(i), Mask: mask}, each(func(r R) { use(i, r) }))
	})
}

// each hands records of one type to use.
func each[R mad.Record](use func(R)) func([]mad.Record) {
	return func(records []mad.Record) {
		for _, r := range records {
			use(r.(R))
		}
	}
}

// get returns the one record that matches, or nil.
func get[R mad.Record](ctx context.Context, c *Client, template R, mask mad.Mask) (found R, err error) {
	err = getEach(ctx, c, 1, mask, func(int) R { return template }, func(_ int, r R) { found = r })
	return found, err
}

// table calls use for each record that matches.
func table[R mad.Record](ctx context.Context, c *Client, q query, use func(R)) error {
	records, err := c.records(ctx, q)
	each(use)(records)
	return err
}

// Paths asks for n paths between GIDs as IPoIB does, several at once. Use is called for each that is found, in any order.
func (c *Client) Paths(ctx context.Context, n int, ends func(int) (from, to mad.GID), use func(int, *mad.PathRecord)) error {
	if err := c.findManager(ctx); err != nil {
		return err
	}
	return getEach(ctx, c, n, mad.PathSGID|mad.PathDGID|mad.PathTrafficClass|mad.PathNumbPath|mad.PathPKey, func(i int) *mad.PathRecord {
		from, to := ends(i)
		return &mad.PathRecord{SGID: from, DGID: to, PathTraits: mad.PathTraits{NumbPath: 1, PKey: mad.DefaultPKey}}
	}, use)
}
