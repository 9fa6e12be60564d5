package main

import (
	"cmp"
	"fmt"
	"sort"
	"sync/atomic"
	"testing"
	"time"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/store"
)

func TestAHugeFlatBucketWaitsForASlowDestination(t *testing.T) {
	const keys = 10_000_000
	s := newScene(t, 0)
	name := func(i int) string { return fmt.Sprintf("%08d", i) }
	var listed, looks atomic.Int64
	s.SetHook(func(c *s3lab.Call) bool {
		switch {
		case listsSource(c):
			after := cmp.Or(c.Query.Get("continuation-token"), c.Query.Get("start-after"))
			var found []string
			i := sort.Search(keys, func(i int) bool { return name(i) > after })
			for ; i < keys && len(found) < store.PageSize; i++ {
				found = append(found, name(i))
			}
			next := ""
			if i < keys {
				next = name(i - 1)
			}
			listed.Add(int64(len(found)))
			fmt.Fprint(c.W, page(next, found...))
		case c.Bucket == "dst" && c.Key != "":
			looks.Add(1)
			<-c.R.Context().Done()
		default:
			return false
		}
		return true
	})
	p := s.start(copyAll + " --stall-timeout 10m")
	p.WaitFor("the first object", func() bool { return looks.Load() > 0 })
	p.WaitFor("the lister to wait", func() bool {
		before := listed.Load()
		time.Sleep(time.Second)
		return listed.Load() == before
	})
	peaks := p.PeakMemory()
	if listed.Load() > keys/20 || len(peaks) != 2 || max(peaks["lsobj"], peaks["cpobj"]) > 150<<20 {
		t.Errorf("%d keys were listed, and the peaks of memory are %v", listed.Load(), peaks)
	}
}
