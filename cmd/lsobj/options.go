package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"objpipe/internal/cli"
	"objpipe/internal/listing"
	"objpipe/internal/store"
	"objpipe/internal/stream"
)

const (
	maxWorkers = 1024
	maxShards  = 4096
)

type options struct {
	src   store.Location
	store store.Options
	start stream.Start

	state, pass      string
	format           string
	noMarks          bool
	split            int
	minSize, maxSize cli.Size
}

func (o *options) flags() []urfave.Flag {
	return append([]urfave.Flag{
		&urfave.IntFlag{
			Name: "jobs", Aliases: []string{"j"}, Value: listing.DefaultWorkers, Destination: &o.store.Conns,
			Action: cli.Between("-j", 1, maxWorkers), Usage: "make at most `N` requests at once; with 1, keys come in order",
		},
		&urfave.StringFlag{Name: "state", Destination: &o.state, Usage: "list only what the ledger `FILE` lacks"},
		&urfave.StringFlag{Name: "job", Destination: &o.start.Job, DefaultText: "the source", Usage: "the job's `NAME` in the ledger"},
		&urfave.StringFlag{
			Name: "pass", Value: "auto", Destination: &o.pass,
			Usage: "`WHEN` to start over: auto (if the job is complete), new (now) or finish (never)",
		},
		&urfave.StringFlag{Name: "start-after", Destination: &o.start.Scope.After, Usage: "list only keys that sort after `KEY`"},
		&urfave.StringFlag{Name: "range", Usage: "list only the range that `TOKEN`, from --split, names"},
		&urfave.IntFlag{
			Name: "split", Destination: &o.split, Action: cli.Between("--split", 1, maxShards), DefaultText: "list",
			Usage: "print tokens for `N` ranges of about equal size",
		},
		&urfave.StringSliceFlag{Name: "include", KeepSpace: true, Usage: "list only keys that match a `GLOB`; one with no / is matched against the last segment"},
		&urfave.StringSliceFlag{Name: "exclude", KeepSpace: true, Usage: "leave out keys that match a `GLOB`"},
		&urfave.GenericFlag{Name: "min-size", Value: &o.minSize, Usage: "list only objects of at least `SIZE`"},
		&urfave.GenericFlag{Name: "max-size", Value: &o.maxSize, Usage: "list only objects of at most `SIZE`"},
		&urfave.StringFlag{Name: "since", Usage: "list only objects changed at or after `TIME`: " + timeForms},
		&urfave.StringFlag{Name: "before", Usage: "list only objects changed before `TIME`"},
		&urfave.BoolFlag{Name: "no-marks", Destination: &o.noMarks, DisableDefaultText: true, Usage: "print no start, mark or end lines"},
		&urfave.StringFlag{Name: "format", Value: "json", Destination: &o.format, Usage: "print `FORMAT`: json, or keys for one plain key a line"},
	}, cli.StoreFlags(&o.store)...)
}

// resolve checks the command line and derives the stream's start from it.
func (o *options) resolve(c *urfave.Context) (err error) {
	if c.NArg() > 1 {
		return cli.Usagef("want one SRC, not %d arguments; quote globs, and see lsobj --help", c.NArg())
	}
	if o.src, err = cli.Location("SRC", c.Args().First()); err != nil {
		return err
	}
	if err := o.checkCombination(c); err != nil {
		return err
	}
	if c.IsSet("range") {
		shard, err := listing.ParseToken(c.String("range"))
		if err != nil {
			return err
		}
		if o.start.Scope = o.start.Scope.Intersect(shard); o.start.Scope.Empty() {
			return cli.Usagef("--start-after lies past the end of --range")
		}
	}
	if err := o.resolveFilter(c); err != nil {
		return err
	}
	o.start.Src = o.src.String()
	if o.start.Job == "" {
		o.start.Job, err = defaultJob(o.start)
	}
	return err
}

func (o *options) checkCombination(c *urfave.Context) error {
	for _, name := range []string{"state", "job", "pass", "include", "exclude", "min-size", "max-size", "since", "before", "no-marks", "format"} {
		if o.split > 0 && c.IsSet(name) {
			return cli.Usagef("--split takes no --%s; give that to each lsobj --range", name)
		}
	}
	switch {
	case o.format != "json" && o.format != "keys":
		return cli.Usagef("--format must be json or keys")
	case c.IsSet("state") && o.state == "":
		return cli.Usagef("--state needs a file name")
	case c.IsSet("pass") && o.state == "":
		return cli.Usagef("--pass needs --state")
	case (o.state != "" || o.start.Job != "") && (o.noMarks || o.format == "keys"):
		return cli.Usagef("--state and --job need the marks that --no-marks and --format keys leave out")
	}
	if _, ok := passModes[o.pass]; !ok {
		return cli.Usagef("--pass must be auto, new or finish")
	}
	return nil
}

func (o *options) resolveFilter(c *urfave.Context) (err error) {
	f := &o.start.Filter
	f.Include, f.Exclude, f.MinSize = c.StringSlice("include"), c.StringSlice("exclude"), int64(o.minSize)
	if c.IsSet("max-size") {
		f.MaxSize = new(int64(o.maxSize))
	}
	if f.Since, err = o.timeFlag(c, "since"); err != nil {
		return err
	}
	if f.Before, err = o.timeFlag(c, "before"); err != nil {
		return err
	}
	switch {
	case f.MaxSize != nil && *f.MaxSize < f.MinSize:
		return cli.Usagef("--min-size is above --max-size, so nothing can match")
	case !f.Before.IsZero() && !f.Since.Before(f.Before):
		return cli.Usagef("--since is not earlier than --before, so nothing can match")
	}
	return f.Validate()
}

const timeForms = "2024-05-01 (UTC), 2024-05-01T08:00:00+08:00, or an age such as 36h or 7d"

func (o *options) timeFlag(c *urfave.Context, name string) (time.Time, error) {
	if !c.IsSet(name) {
		return time.Time{}, nil
	}
	text := c.String(name)
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.UTC(), nil
		}
	}
	age, err := parseAge(text)
	if err != nil || age < 0 {
		return time.Time{}, cli.Usagef("--%s wants %s", name, timeForms)
	}
	t := time.Now().Add(-age).UTC().Truncate(time.Second)
	if o.state != "" || o.start.Job != "" {
		return t, cli.Usagef("--%[1]s %s would mean another time on every run, so the job could not resume; use --%[1]s %[3]s", name, text, t.Format(time.RFC3339))
	}
	return t, nil
}

func parseAge(text string) (time.Duration, error) {
	if number, ok := strings.CutSuffix(text, "d"); ok {
		days, err := strconv.ParseUint(number, 10, 16)
		return time.Duration(days) * 24 * time.Hour, err
	}
	return time.ParseDuration(text)
}

// defaultJob names a job after its source, and tells apart selections from it.
func defaultJob(s stream.Start) (string, error) {
	filter, err := json.Marshal(s.Filter)
	if err != nil || string(filter) == "{}" && s.Scope == (store.Range{}) {
		return s.Src, err
	}
	digest := sha256.Sum256(append(filter, listing.Token(s.Scope)...))
	return fmt.Sprintf("%s#%x", s.Src, digest[:5]), nil
}
