package stage

import (
	"context"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"

	"objpipe/internal/cli"
	"objpipe/internal/metrics"
	"objpipe/internal/providers"
	"objpipe/internal/reconcile"
	"objpipe/internal/store"
	"objpipe/internal/tombstone"
)

const (
	defaultWorkers = 64
	maxWorkers     = 1024
	// Memory beside the buffers: batches in waiting, and the default number of workers.
	overhead = 70 << 20
	// workerCost covers a worker's stack and its connection to each side.
	workerCost = 128 << 10
)

// Flags are the settings that cpobj and cmpobj share.
type Flags struct {
	workers           int
	buffer, bandwidth cli.Size
	keys, verbose     bool
	strip             string
	tombstones        string
	disabled          string
	metrics           string
	store             store.Options
}

// List returns the flags, bound to f, followed by the tool's own. buffer is the
// tool's default budget.
func (f *Flags) List(buffer int64, own ...urfave.Flag) []urfave.Flag {
	f.buffer = cli.Size(buffer)
	return slices.Concat([]urfave.Flag{
		&urfave.IntFlag{
			Name: "jobs", Aliases: []string{"j"}, Value: defaultWorkers, Destination: &f.workers, Action: cli.Between("-j", 1, maxWorkers),
			Usage: "work on `N` objects at once",
		},
	}, own, []urfave.Flag{
		&urfave.BoolFlag{Name: "keys", Destination: &f.keys, Usage: "read one plain key a line, not NDJSON"},
		&urfave.StringFlag{Name: "strip-prefix", Destination: &f.strip, Usage: "take `TEXT` off the front of each key to name it at the destination"},
		&urfave.StringFlag{Name: "tombstones", Destination: &f.tombstones, Usage: "take keys for gone that srvobj has recorded as deleted in `LOCATION`"},
		&urfave.StringFlag{
			Name: "disabled", Value: string(reconcile.FailDisabled), Destination: &f.disabled,
			Usage: "treat objects that Kodo has disabled as `HOW`: fail, skip or copy",
		},
		&urfave.GenericFlag{Name: "buffer", Value: &f.buffer, Usage: "hold at most `SIZE` of object bytes in memory"},
		&urfave.GenericFlag{Name: "bwlimit", Value: &f.bandwidth, DefaultText: "no limit", Usage: "read at most `SIZE` a second from the source"},
		&urfave.BoolFlag{Name: "verbose", Aliases: []string{"v"}, Destination: &f.verbose, Usage: "print a line for every key"},
		metrics.Flag(&f.metrics),
	}, cli.StoreFlags(&f.store))
}

func (f *Flags) validate() error {
	policies := []reconcile.DisabledPolicy{reconcile.FailDisabled, reconcile.SkipDisabled, reconcile.CopyDisabled}
	switch {
	case f.buffer < reconcile.MinBuffer:
		return cli.Usagef("--buffer must be at least 10MiB, to hold two parts of an upload")
	case !slices.Contains(policies, reconcile.DisabledPolicy(f.disabled)):
		return cli.Usagef("--disabled must be fail, skip or copy")
	}
	return nil
}

// buffers sizes the buffer pool and the garbage collector, so that the process
// stays near the budget however many workers there are.
func (f *Flags) buffers() *reconcile.Buffers {
	budget := int64(f.buffer)
	if os.Getenv("GOMEMLIMIT") == "" && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(400)
		debug.SetMemoryLimit(budget + overhead)
	}
	return reconcile.NewBuffers(budget - min(int64(max(f.workers-defaultWorkers, 0))*workerCost, budget/2))
}

// parseArgs reads [SRC] DST. The source is zero if neither they nor OBJPIPE_SRC name one.
func parseArgs(args []string) (src, dst store.Location, err error) {
	if len(args) > 2 || slices.Contains(args, "") {
		return src, dst, cli.Usagef("want [SRC] DST, none of them empty, and got %d arguments; see --help", len(args))
	}
	args = append(make([]string, 2-len(args)), args...)
	if dst, err = cli.Location("DST", args[1]); err != nil {
		return src, dst, err
	}
	if args[0] != "" || os.Getenv("OBJPIPE_SRC") != "" {
		src, err = cli.Location("SRC", args[0])
	}
	return src, dst, err
}

// chooseSource joins the source that was given with the one that the stream names.
func chooseSource(given store.Location, named string) (store.Location, error) {
	if named == "" {
		if given == (store.Location{}) {
			return given, cli.Usagef("the input names no source; give SRC before DST, or set OBJPIPE_SRC")
		}
		return given, nil
	}
	src, err := store.ParseLocation(named)
	if err == nil && given != (store.Location{}) && given != src {
		err = cli.Usagef("SRC is %s but the stream lists %s; leave SRC out, or make them agree", given, src)
	}
	return src, err
}

// open opens both sides at once, and the tombstones.
func (f *Flags) open(ctx context.Context, srcLoc, dstLoc store.Location, tool Tool) (*reconcile.Pair, error) {
	srcOpts, dstOpts := f.store, f.store
	srcOpts.Bandwidth = store.NewBandwidth(int64(f.bandwidth))
	if tool.Source != nil {
		tool.Source(&srcOpts)
	}
	if tool.Destination != nil {
		tool.Destination(&dstOpts)
	}
	// Opening may make the directory, which would already be a write to the source.
	if srcLoc.Provider == store.Dir && strings.HasPrefix(dstLoc.Bucket, srcLoc.Bucket+"/") {
		return nil, reconcile.OverlapError(srcLoc, dstLoc)
	}
	var (
		src  store.Source
		dst  store.Destination
		both errgroup.Group
	)
	both.Go(func() (err error) {
		src, err = providers.OpenSource(ctx, srcLoc, srcOpts)
		return err
	})
	both.Go(func() (err error) {
		dst, err = providers.OpenDestination(ctx, dstLoc, dstOpts)
		return err
	})
	if err := both.Wait(); err != nil {
		return nil, err
	}
	pair, err := reconcile.NewPair(src, srcLoc, dst, dstLoc, f.strip)
	if err != nil {
		return nil, err
	}
	pair.Disabled = reconcile.DisabledPolicy(f.disabled)
	if f.tombstones == "" {
		return pair, nil
	}
	where, err := store.ParseLocation(f.tombstones)
	if err != nil {
		return nil, err
	}
	pair.Tombstones, err = tombstone.Open(ctx, where, dstLoc, f.store)
	return pair, err
}
