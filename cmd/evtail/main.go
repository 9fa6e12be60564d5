// Evtail turns a bucket's webhooks into a stream of keys.
package main

import (
	urfave "github.com/urfave/cli/v2"

	"objpipe/internal/cli"
	"objpipe/internal/ledger"
	"objpipe/internal/metrics"
)

const defaultAddr = "127.0.0.1:8080"

const usage = `evtail [--state LEDGER] --listen ADDR SRC | ...      receive events and print their keys
evtail --state LEDGER --listen ADDR SRC SRC...       receive for many buckets, and only spool
evtail --state LEDGER [--drain] SRC | ...            print what another evtail spools
evtail subscribe|unsubscribe [options] kodo://BUCKET...`

const description = `Receives the events of Kodo, S3 stores and Upyun, and {"key":…} lines that an
application posts. With --state an event is on disk before it is answered, and stays
there until errsink acknowledges it. Callers show OBJPIPE_EVENT_TOKEN, as a bearer
token or as ?token=… in the URL, or their provider's signature.

   evtail --state m.db --listen :8080 kodo://photos | cpobj --delete s3://new@photos | errsink m.db`

// options are the flags of the main command.
type options struct {
	state, job, sourcesFile string
	drain                   bool
	spoolLimit              int
	listen, tlsCert, tlsKey string
	topics                  urfave.StringSlice
	metrics                 string
}

func main() {
	var o options
	cli.Main(&urfave.App{
		Name:        "evtail",
		Usage:       "follow the changes of a live bucket",
		UsageText:   usage,
		Description: description,
		Flags: []urfave.Flag{
			&urfave.StringFlag{Name: "state", Destination: &o.state, Usage: "spool events in `LEDGER` until they are applied"},
			&urfave.StringFlag{
				Name: "listen", Destination: &o.listen, DefaultText: defaultAddr + ", or nowhere with --state and one SRC",
				Usage: "receive events at `ADDR`; beyond loopback, callers must authenticate",
			},
			sourcesFlag(&o.sourcesFile),
			&urfave.BoolFlag{Name: "drain", Destination: &o.drain, DisableDefaultText: true, Usage: "end once every spooled key is applied or parked"},
			&urfave.StringFlag{Name: "job", Destination: &o.job, DefaultText: ledger.FollowJob("SRC"), Usage: "the job's `NAME` in the ledger"},
			&urfave.IntFlag{
				Name: "spool-limit", Value: ledger.DefaultSpoolLimit, Destination: &o.spoolLimit, Action: cli.Between("--spool-limit", 1, 2_000_000_000),
				Usage: "answer 503 while `N` keys of a source are waiting",
			},
			&urfave.StringSliceFlag{Name: "sns-topic", Destination: &o.topics, Usage: "admit the signed messages of the SNS topic `ARN`, and of no topic that is not named"},
			&urfave.StringFlag{Name: "tls-cert", Destination: &o.tlsCert, Usage: "serve HTTPS with the PEM certificate chain in `FILE`"},
			&urfave.StringFlag{Name: "tls-key", Destination: &o.tlsKey, Usage: "the certificate's key `FILE`"},
			metrics.Flag(&o.metrics),
		},
		Action:   o.run,
		Commands: []*urfave.Command{subscribeCommand(), unsubscribeCommand()},
	})
}

func sourcesFlag(file *string) urfave.Flag {
	return &urfave.StringFlag{Name: "sources", Destination: file, Usage: "read sources from `FILE`, one a line"}
}

// A role is what a run does: listen, print a stream, or both.
type role struct{ listens, prints bool }

// chooseRole works out the run's role, and refuses the flags that it would ignore.
func (o *options) chooseRole(c *urfave.Context) (role, error) {
	// A file means many, so that it does not matter how many lines it has today.
	many := c.NArg() > 1 || o.sourcesFile != ""
	r := role{listens: many || o.state == "" || o.listen != "", prints: !many}
	for _, name := range []string{"state", "listen", "sources", "job", "tls-cert", "tls-key"} {
		if c.IsSet(name) && c.String(name) == "" { // an unset shell variable must not pick another role
			return r, cli.Usagef("--%s is empty", name)
		}
	}
	if many && o.state == "" {
		return r, cli.Usagef("a stream names one source; for several, pass --state LEDGER, and run evtail --state LEDGER SRC for each")
	}
	for _, rule := range []struct {
		flags []string
		apply bool
		needs string
	}{
		{[]string{"drain", "job", "spool-limit"}, o.state != "", "--state"},
		{[]string{"drain"}, !r.listens, "one SRC and no --listen; leave the listener running beside it"},
		{[]string{"job"}, r.prints, "one SRC"},
		{[]string{"spool-limit", "sns-topic", "tls-cert", "tls-key"}, r.listens, "--listen"},
	} {
		for _, name := range rule.flags {
			if c.IsSet(name) && !rule.apply {
				return r, cli.Usagef("--%s needs %s", name, rule.needs)
			}
		}
	}
	return r, nil
}
