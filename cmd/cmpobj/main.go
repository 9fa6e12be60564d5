// Command cmpobj prints the differences between a source and its copy.
package main

import (
	"strconv"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"objpipe/internal/cli"
	"objpipe/internal/reconcile"
	"objpipe/internal/stage"
	"objpipe/internal/stream"
)

const description = `Reads keys from lsobj and prints one line for each difference at DST: missing,
extra, stale, content or headers. By default it compares sizes and checksums, and
reads the bytes of any object that those cannot decide. It writes nothing.

  lsobj s3://old@photos | cmpobj s3://new@photos
  lsobj --state m.db --job verify kodo://photos | cmpobj --headers s3://new@photos | errsink m.db
  lsobj s3://old@photos | cmpobj --content s3://new@photos | cpobj --delete s3://new@photos

Exit status: 0 nothing differs, 1 differences or failures, 2 wrong usage or settings, 3 cut short.`

const defaultBuffer = 48 << 20

func main() {
	var (
		flags   stage.Flags
		opts    reconcile.CompareOptions
		content bool
		sample  string
	)
	cli.Main(&urfave.App{
		Name:        "cmpobj",
		Usage:       "verify a copy",
		UsageText:   "cmpobj [options] [SRC] DST",
		Description: description,
		Flags: flags.List(defaultBuffer,
			&urfave.BoolFlag{Name: "headers", Destination: &opts.Headers, Usage: "also compare every header, user metadata and tags"},
			&urfave.BoolFlag{Name: "content", Destination: &content, Usage: "read and compare the bytes of both sides"},
			&urfave.StringFlag{Name: "sample", Destination: &sample, Usage: "as --content, for a random `SHARE` of the objects: 0.01 or 1%"},
			&urfave.DurationFlag{
				Name: "settle", Value: reconcile.DefaultSettle, Destination: &opts.Settle,
				Usage: "give a write in flight `DURATION` to arrive before reporting it",
			},
		),
		Action: func(c *urfave.Context) (err error) {
			if content {
				opts.Content = 1
			}
			if c.IsSet("sample") {
				if opts.Content, err = parseShare(sample); err != nil {
					return err
				}
			}
			return stage.Run(c.Context, c.Args().Slice(), &flags, stage.Tool{
				Stage: stageName(opts),
				Work: func(pair *reconcile.Pair, buffers *reconcile.Buffers, meter *reconcile.Meter) stage.Work {
					opts.Buffers, opts.Meter = buffers, meter
					return reconcile.NewComparer(pair, opts).Batch
				},
			})
		},
	})
}

func parseShare(text string) (float64, error) {
	number, percent := strings.CutSuffix(text, "%")
	share, err := strconv.ParseFloat(number, 64)
	if percent {
		share /= 100
	}
	if err == nil && share > 0 && share <= 1 {
		return share, nil
	}
	return 0, cli.Usagef("--sample wants a share above 0 and up to 1, such as 0.01 or 1%%")
}

// stageName includes the depth, so that a ledger never takes ranges that were
// compared at one depth for verified at another.
func stageName(o reconcile.CompareOptions) string {
	name := stream.StageVerify
	if o.Content == 1 {
		name += " --content"
	} else if o.Content > 0 {
		name += " --sample " + strconv.FormatFloat(o.Content, 'g', 6, 64)
	}
	if o.Headers {
		name += " --headers"
	}
	return name
}
