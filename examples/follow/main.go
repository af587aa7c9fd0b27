// Follow counts a fabric's links from a snapshot, then reports each one that fails or returns.
//
//	go run ./examples/follow /var/lib/weft
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/events/stream"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: follow STATE-FOLDER")
	}
	client, err := stream.Dial(os.Args[1])
	for err == nil || errors.Is(err, stream.ErrGap) {
		err = watch(context.Background(), client)
	}
	log.Fatal(err)
}

func watch(ctx context.Context, client *stream.Client) error {
	snapshot, err := client.Snapshot(ctx)
	if err != nil {
		return err
	}
	links := 0
	for _, e := range snapshot.Events {
		links += change(e)
	}
	fmt.Println(links, "links at event", snapshot.Position.Seq)
	for e, err := range client.Follow(ctx, snapshot.Position) {
		if err != nil {
			return err
		}
		if links += change(e); change(e) != 0 {
			fmt.Println(links, "links:", e.Body)
		}
	}
	return nil
}

func change(e events.Event) int {
	switch e.Body.(type) {
	case *events.LinkUp:
		return 1
	case *events.LinkDown:
		return -1
	}
	return 0
}
