package store

// Eager takes a snapshot after a few hundred events, so that a short history has several.
func (o Options) Eager() Options {
	o.snapshotWeight = 300
	return o
}
