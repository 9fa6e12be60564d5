// Command srvobj stands in front of the new store, and fetches from the old one
// what has not arrived yet.
package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	urfave "github.com/urfave/cli/v2"

	"objpipe/internal/cli"
	"objpipe/internal/metrics"
	"objpipe/internal/readthrough"
	"objpipe/internal/reconcile"
	"objpipe/internal/stream"
)

const description = `Passes S3 requests to DST's store unchanged. When a key under DST turns out to be
absent, it is copied from SRC and the request is sent again. A key deleted
through it gets a tombstone, so that it stays deleted. It prints fills and
failures for errsink.

  srvobj --listen :9000 --tombstones ./gone kodo://photos s3://new@photos | errsink m.db
  srvobj --listen :9000 --tombstones s3://new@gone --domain s3.example.com --mappings buckets.txt

Exit status: 0 stopped by a signal, 2 wrong usage or settings, 3 a store is not usable.`

// attempts is low because a caller is waiting, and has retries of its own.
const attempts = 3

type settings struct {
	readthrough.Config
	listeners
	tombstones, mappings string
	domains              urfave.StringSlice
	buffer               cli.Size
}

func main() {
	s := settings{buffer: reconcile.DefaultBuffer}
	cli.Main(&urfave.App{
		Name:        "srvobj",
		Usage:       "serve the new store, reading through to the old one",
		UsageText:   "srvobj [options] --listen ADDR --tombstones LOCATION [SRC DST]...",
		Description: description,
		Flags:       s.flags(),
		Action: func(c *urfave.Context) error {
			err := s.complete(c.Args().Slice())
			report := readthrough.NewReporter(stream.NewWriter(os.Stdout), s.Start(), cli.Logf)
			if err == nil {
				err = s.run(c.Context, report)
			}
			total, lost := report.Close(err)
			if lost > 0 {
				cli.Logf("%s lines were not printed, as nothing was reading them", humanize.Comma(lost))
			}
			if err == nil {
				cli.Logf("filled %s objects, %s; %s failed", humanize.Comma(total.Copied), humanize.IBytes(uint64(total.CopiedBytes)), humanize.Comma(total.Failed))
			}
			return err
		},
	})
}

func (s *settings) flags() []urfave.Flag {
	storeFlags := cli.StoreFlags(&s.Store)
	for _, flag := range storeFlags {
		if f, ok := flag.(*urfave.IntFlag); ok && f.Name == "attempts" {
			f.Value = attempts
		}
	}
	return slices.Concat([]urfave.Flag{
		&urfave.StringFlag{Name: "listen", Destination: &s.listen, Usage: "serve S3 requests on `ADDR`, such as :9000"},
		&urfave.StringFlag{Name: "tombstones", Destination: &s.tombstones, Usage: "record deleted keys in `LOCATION`: a directory, or a bucket that several proxies share"},
		&urfave.StringFlag{Name: "mappings", Destination: &s.mappings, Usage: "read more \"SRC DST\" pairs from `FILE`"},
		&urfave.StringSliceFlag{Name: "domain", Destination: &s.domains, Usage: "callers use host `NAME` in path style, or BUCKET.NAME as a virtual host"},
		&urfave.StringFlag{Name: "strip-prefix", Destination: &s.Strip, Usage: "the destination's keys lack `TEXT` at their front, as with cpobj"},
		&urfave.StringFlag{Name: "tls-cert", Destination: &s.cert, Usage: "serve HTTPS with the PEM certificate in `FILE`"},
		&urfave.StringFlag{Name: "tls-key", Destination: &s.key, Usage: "the certificate's key is in `FILE`"},
		&urfave.StringFlag{Name: "health", Destination: &s.health, Usage: "serve /healthz on `ADDR`"},
		metrics.Flag(&s.metrics),
		&urfave.IntFlag{
			Name: "jobs", Aliases: []string{"j"}, Value: 64, Destination: &s.Limits.Fills, Action: cli.Between("-j", 1, 1024),
			Usage: "fill `N` keys at once",
		},
		&urfave.IntFlag{
			Name: "fill-rate", Value: 1000, Destination: &s.Limits.FillRate, Action: cli.Between("--fill-rate", 1, 1_000_000),
			Usage: "begin at most `N` fills a second",
		},
		&urfave.DurationFlag{Name: "fill-wait", Value: 30 * time.Second, Destination: &s.Limits.Wait, Usage: "answer 503 after `DURATION`, while the fill goes on"},
		&urfave.DurationFlag{Name: "miss-ttl", Value: 10 * time.Second, Destination: &s.Limits.MissTTL, Usage: "remember for `DURATION` that the source lacks a key"},
		&urfave.DurationFlag{Name: "grace", Value: 30 * time.Second, Destination: &s.grace, Usage: "after a signal, give requests and fills `DURATION` to finish"},
		&urfave.GenericFlag{Name: "buffer", Value: &s.buffer, Usage: "hold at most `SIZE` of the fills' bytes in memory"},
		&urfave.StringFlag{Name: "storage-class", Destination: &s.Store.StorageClass, Usage: "fill objects in storage class `NAME`"},
		&urfave.StringFlag{Name: "acl", Destination: &s.Store.ACL, Usage: "fill objects with canned ACL `NAME`"},
		&urfave.BoolFlag{Name: "stash-headers", Destination: &s.Store.StashHeaders, Usage: "keep a header that the destination cannot hold in user metadata"},
	}, storeFlags)
}

// complete checks the flags, and works out the rest of the Config.
func (s *settings) complete(args []string) (err error) {
	s.Domains, s.Limits.Buffer = s.domains.Value(), int64(s.buffer)
	switch {
	case s.listen == "":
		return cli.Usagef("--listen is missing; give an address such as :9000")
	case s.tombstones == "":
		return cli.Usagef("--tombstones is missing; name a directory that outlives this process, so that deleted keys stay deleted")
	case (s.cert == "") != (s.key == ""):
		return cli.Usagef("--tls-cert and --tls-key go together")
	case s.Limits.Wait <= 0 || s.Limits.MissTTL < 0 || s.grace < 0:
		return cli.Usagef("--fill-wait must be positive, and --miss-ttl and --grace must not be negative")
	case s.buffer < reconcile.MinBuffer:
		return cli.Usagef("--buffer must be at least 10MiB, to hold two parts of an upload")
	case slices.ContainsFunc(s.Domains, func(name string) bool { return name == "" || strings.ContainsAny(name, "/*, ") }):
		return cli.Usagef("--domain takes one host name, such as s3.example.com; repeat it for more")
	}
	if s.Tombstones, err = cli.Location("--tombstones", s.tombstones); err != nil {
		return err
	}
	s.Mappings, err = readMappings(args, s.mappings)
	return err
}

func (s *settings) run(ctx context.Context, report *readthrough.Reporter) error {
	if err := s.loadCertificate(); err != nil {
		return err
	}
	proxy, err := readthrough.Open(ctx, s.Config, report)
	if errors.Is(context.Cause(ctx), cli.ErrInterrupted) {
		return cli.ErrInterrupted
	} else if err != nil {
		return err
	}
	return s.serve(ctx, proxy, report)
}
