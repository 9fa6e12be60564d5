// Command lsobj lists a bucket or directory as a stream.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"syscall"

	urfave "github.com/urfave/cli/v2"

	"objpipe/internal/cli"
	"objpipe/internal/listing"
	"objpipe/internal/providers"
	"objpipe/internal/store"
	"objpipe/internal/stream"
)

const description = `SRC is s3://[name@]bucket[/prefix], kodo://…, upyun://… or a directory.

   lsobj s3://old@photos | cpobj s3://new@photos
   lsobj --state m.db kodo://photos | cpobj s3://new@photos | errsink m.db
   lsobj --format keys --include '*.jpg' s3://old@photos | wc -l
   lsobj --split 16 s3://old@photos >shards`

func main() {
	var o options
	cli.Main(&urfave.App{
		Name:        "lsobj",
		Usage:       "list a bucket or directory, in parallel",
		UsageText:   "lsobj [options] SRC",
		Description: description,
		Flags:       o.flags(),
		Action: func(c *urfave.Context) error {
			if err := o.resolve(c); err != nil {
				return err
			}
			// Pages are short-lived, so collecting them less often saves much time.
			debug.SetGCPercent(400)
			debug.SetMemoryLimit(int64(48+o.store.Conns) << 20)
			run := list
			if o.split > 0 {
				run = split
			}
			err := run(c.Context, &o)
			if errors.Is(err, errReaderGone) {
				os.Exit(cli.ExitCutShort) // the reader has had enough, or has said why itself
			}
			return err
		},
	})
}

var errReaderGone = errors.New("nothing reads the output any more")

// stdout tells a closed pipe from a broken connection to the store.
type stdout struct{}

func (stdout) Write(p []byte) (int, error) {
	n, err := os.Stdout.Write(p)
	if errors.Is(err, syscall.EPIPE) {
		err = errReaderGone
	}
	return n, err
}

func (o *options) open(ctx context.Context) (listing.Listing, error) {
	src, err := providers.OpenSource(ctx, o.src, o.store)
	return listing.Listing{Store: src, Prefix: o.src.Prefix, Workers: o.store.Conns}, err
}

// explain names the signal, if that is why a run failed.
func explain(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func list(ctx context.Context, o *options) error {
	out := newOutput(o)
	job, err := plan(ctx, o)
	if err != nil {
		// This start names no job, so that no ledger takes it for a run of one.
		return out.abandon(stream.Start{Src: o.start.Src}, explain(ctx, err))
	}
	defer job.close()
	if err := out.begin(job.Start); err != nil {
		return err
	}
	return out.end(explain(ctx, listRanges(ctx, o, job.Todo, out)))
}

func listRanges(ctx context.Context, o *options, todo []store.Range, out *output) error {
	if len(todo) == 0 {
		return nil
	}
	l, err := o.open(ctx)
	if err != nil {
		return err
	}
	if err := l.Run(ctx, todo, out.batch); err != nil {
		return fmt.Errorf("%s: %w", o.src, err)
	}
	return nil
}

func split(ctx context.Context, o *options) error {
	l, err := o.open(ctx)
	if err != nil {
		return explain(ctx, err)
	}
	shards, err := l.Split(ctx, o.start.Scope, o.split)
	if err != nil {
		return explain(ctx, fmt.Errorf("%s: %w", o.src, err))
	}
	var text []byte
	for _, shard := range shards {
		text = fmt.Appendln(text, listing.Token(shard))
	}
	if _, err := (stdout{}).Write(text); err != nil {
		return err
	}
	cli.Logf("split %s into %d ranges", o.src, len(shards))
	return nil
}
