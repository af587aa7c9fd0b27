package store

import (
	"encoding/binary"
	"fmt"
	"os"

	bolt "go.etcd.io/bbolt"
)

// What bbolt's file format says of a page.
const (
	pageHeaderBytes = 16 // ID (8), flags (2), count (2), overflow (4)
	branchFlag      = 1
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
