package store

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// What bbolt's file format says of a page.
const (
	pageHeaderBytes = 16 // ID (8), flags (2), count (2), overflow (4)
	branchFlag      = 1
	leafFlag        = 2
	leafBytes       = 16 // of each entry: flags (4), key offset (4), key size (4), value size (4)
	branchBytes     = 16 // of each child: key offset (4), key size (4), page ID (8)
)

// checkTree makes sure that no branch page of the frames leads back to itself.
// bbolt would follow it until the stack overflowed, and no guard catches that.
func checkTree(db *bolt.DB) error {
	raw, err := os.Open(db.Path())
	if err != nil {
		return err
	}
	defer raw.Close()
	var queue []uint64
	err = db.View(func(tx *bolt.Tx) error {
		if b := tx.Bucket([]byte(framesBucket)); b != nil && b.Root() != 0 {
			queue = append(queue, uint64(b.Root()))
		}
		return nil
	})
	header := make([]byte, pageHeaderBytes)
	for seen := map[uint64]bool{}; len(queue) > 0; queue = queue[1:] {
		at := int64(queue[0]) * int64(db.Info().PageSize)
		if _, err := raw.ReadAt(header, at); err != nil || binary.NativeEndian.Uint16(header[8:]) != branchFlag {
			continue // a leaf, or damage of a sort that reading will meet safely
		}
		if seen[queue[0]] {
			return fmt.Errorf("its page %d is reached twice", queue[0])
		}
		seen[queue[0]] = true
		children := make([]byte, branchBytes*int(binary.NativeEndian.Uint16(header[10:])))
		n, _ := raw.ReadAt(children, at+pageHeaderBytes)
		for i := 0; i+branchBytes <= n; i += branchBytes {
			queue = append(queue, binary.NativeEndian.Uint64(children[i+8:]))
		}
	}
	return err
}

// carve finds every intact frame in a damaged file, in order, by looking at each page on its own.
// bbolt finds none once the root is gone, which is the first page that a file cut short loses.
func carve(content []byte) (frames []frame) {
	const smallestPage = 4096
	order := binary.NativeEndian
	for at := 0; at+smallestPage <= len(content); at += smallestPage {
		page := content[at:]
		for i := 0; order.Uint16(page[8:]) == leafFlag && i < int(order.Uint16(page[10:])); i++ {
			entry := page[min(pageHeaderBytes+i*leafBytes, len(page)):]
			if len(entry) < leafBytes {
				break
			}
			start, size := uint64(order.Uint32(entry[4:])), uint64(order.Uint32(entry[12:]))
			if order.Uint32(entry[8:]) != 8 || start+8+size > uint64(len(entry)) {
				break
			}
			fr := frame{binary.BigEndian.Uint64(entry[start:]), entry[start+8:][:size]}
			if _, err := fr.decode(); err == nil {
				frames = append(frames, fr)
			}
		}
	}
	// Pages that were replaced hold copies.
	slices.SortFunc(frames, func(a, b frame) int { return cmp.Compare(a.last, b.last) })
	return slices.CompactFunc(frames, func(a, b frame) bool { return a.last == b.last })
}
