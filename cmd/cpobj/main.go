// Command cpobj makes each key of its input match at the destination.
package main

import (
	"math"

	urfave "github.com/urfave/cli/v2"

	"objpipe/internal/cli"
	"objpipe/internal/reconcile"
	"objpipe/internal/stage"
	"objpipe/internal/store"
	"objpipe/internal/stream"
)

const description = `Reads keys from lsobj, evtail, cmpobj or a file, and makes each one at DST match
SRC as it is now: bytes, headers, user metadata and tags. Without SRC it uses the
source that the stream names. It prints failures and marks for errsink.

  lsobj s3://old@photos | cpobj s3://new@photos
  lsobj --state m.db kodo://photos | cpobj --delete s3://new@photos | errsink m.db
  cpobj --keys s3://old@photos ./restored <keys.txt

Exit status: 0 all done, 1 some objects failed, 2 wrong usage or settings, 3 cut short.`

func main() {
	var (
		flags     stage.Flags
		opts      reconcile.CopyOptions
		dst       store.Options
		restore   bool
		maxDelete int
	)
	cli.Main(&urfave.App{
		Name:        "cpobj",
		Usage:       "copy objects, checked and in parallel",
		UsageText:   "cpobj [options] [SRC] DST",
		Description: description,
		Flags: flags.List(reconcile.DefaultBuffer,
			&urfave.BoolFlag{Name: "delete", Destination: &opts.Delete, Usage: "delete objpipe's copies of keys that are gone from the source"},
			&urfave.IntFlag{
				Name: "max-delete", Value: reconcile.DefaultMaxDelete, Destination: &maxDelete, Action: cli.Between("--max-delete", 0, math.MaxInt),
				Usage: "hold all further deletes after `N` in an hour",
			},
			&urfave.BoolFlag{Name: "overwrite", Destination: &opts.Overwrite, Usage: "also replace and delete objects that objpipe did not write"},
			&urfave.BoolFlag{Name: "dry-run", Aliases: []string{"n"}, Destination: &opts.DryRun, Usage: "change nothing; count what would be done and print what would fail"},
			&urfave.StringFlag{Name: "storage-class", Destination: &dst.StorageClass, Usage: "write objects in storage class `NAME`"},
			&urfave.StringFlag{Name: "acl", Destination: &dst.ACL, Usage: "write objects with canned ACL `NAME`"},
			&urfave.BoolFlag{Name: "stash-headers", Destination: &dst.StashHeaders, Usage: "keep a header that the destination cannot hold in user metadata"},
			&urfave.BoolFlag{Name: "restore", Destination: &restore, Usage: "ask the source to thaw archived objects, so that a later run can copy them"},
			&urfave.BoolFlag{Name: "read-once", Destination: &opts.ReadOnce, Usage: "do not read an object twice when the source has no checksum for it"},
			&urfave.BoolFlag{Name: "no-provenance", Destination: &opts.NoProvenance, Usage: "add no metadata; such copies are later replaced only with --overwrite"},
		),
		Action: func(c *urfave.Context) error {
			return stage.Run(c.Context, c.Args().Slice(), &flags, stage.Tool{
				Stage:  stream.StageCopy,
				DryRun: opts.DryRun,
				Source: func(o *store.Options) { o.Restore = restore && !opts.DryRun },
				Destination: func(o *store.Options) {
					o.WeakAbsence, o.Create = true, !opts.DryRun
					o.StorageClass, o.ACL, o.StashHeaders = dst.StorageClass, dst.ACL, dst.StashHeaders
				},
				Work: func(pair *reconcile.Pair, buffers *reconcile.Buffers, meter *reconcile.Meter) stage.Work {
					opts.Buffers, opts.Meter, opts.MaxDelete = buffers, meter, int64(maxDelete)
					return reconcile.NewCopier(pair, opts).Batch
				},
			})
		},
	})
}
