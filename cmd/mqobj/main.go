// Command mqobj spreads a stage of the pipeline over a fleet, through NATS JetStream.
package main

import (
	"os"
	"os/exec"
	"runtime/debug"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	urfave "github.com/urfave/cli/v2"

	"objpipe/internal/cli"
	"objpipe/internal/queue"
	"objpipe/internal/stream"
)

func main() {
	debug.SetGCPercent(400) // every batch passes through a heap of a few megabytes
	cli.Main(&urfave.App{
		Name:  "mqobj",
		Usage: "spread cpobj or cmpobj over many hosts through a NATS JetStream queue",
		Description: `lsobj --state m.db SRC | mqobj send nats://q/photos | errsink m.db
mqobj work nats://q/photos -- cpobj -j 64 SRC DST

QUEUE is nats://HOST[:PORT][,HOST...]/NAME or the same with tls://; OBJPIPE_QUEUE
stands in for it. Credentials come from NATS_USER and NATS_PASSWORD, NATS_TOKEN,
NATS_CREDS or NATS_NKEY, and TLS files from NATS_CA, NATS_CERT and NATS_KEY.`,
		Commands: []*urfave.Command{sendCommand(), workCommand(), replayCommand()},
		Action:   func(*urfave.Context) error { return cli.Usagef("say send, work or replay; see mqobj --help") },
	})
}

func sendCommand() *urfave.Command {
	var (
		o       = queue.SendOptions{Ready: notifyReady}
		history cli.Size
		keys    bool
	)
	return &urfave.Command{
		Name: "send", ArgsUsage: "[QUEUE]", Usage: "queue the batches on stdin, and print their results",
		Flags: []urfave.Flag{
			&urfave.BoolFlag{Name: "keys", Destination: &keys, Usage: "read one plain key a line"},
			&urfave.StringFlag{Name: "stage", Destination: &o.Stage, Usage: "accept only workers of this `KIND`, copy or verify"},
			&urfave.IntFlag{
				Name: "depth", Value: queue.DefaultDepth, Destination: &o.Depth, Action: cli.Between("--depth", 1, 20_000),
				Usage: "keep at most `N` batches queued or in work",
			},
			&urfave.DurationFlag{
				Name: "lease", Value: queue.DefaultLease, Destination: &o.Lease,
				Usage: "give a worker's batches to others once it has been silent for `DURATION`",
			},
			&urfave.IntFlag{
				Name: "replicas", Destination: &o.Replicas, Action: cli.Between("--replicas", 1, 5), DefaultText: "as it is; 1 for a new queue",
				Usage: "keep the queue on `N` servers of a cluster",
			},
			&urfave.GenericFlag{
				Name: "history", Value: &history, DefaultText: "as it is; 128MiB for a new queue",
				Usage: "keep up to `SIZE` of results for replay",
			},
		},
		Action: func(c *urfave.Context) error {
			addr, err := address(c.Args().Slice())
			o.History = int64(history)
			switch {
			case err != nil:
				return err
			case o.Stage != "" && o.Stage != stream.StageCopy && o.Stage != stream.StageVerify:
				return cli.Usagef("--stage is copy or verify")
			case o.Lease < time.Second:
				return cli.Usagef("--lease must be at least 1s")
			case c.IsSet("history") && o.History < queue.MinHistory:
				return cli.Usagef("--history must be at least 2MiB")
			}
			in := stream.NewReader(os.Stdin)
			if keys {
				in = stream.NewKeyReader(os.Stdin)
			}
			return queue.Send(c.Context, addr, in, os.Stdout, o)
		},
	}
}

func workCommand() *urfave.Command {
	var o queue.WorkOptions
	return &urfave.Command{
		Name: "work", ArgsUsage: "[QUEUE] -- COMMAND [ARGUMENT...]", Usage: "feed the queue's batches to cpobj or cmpobj",
		Flags: []urfave.Flag{
			&urfave.BoolFlag{Name: "once", Destination: &o.Once, Usage: "exit when the run is over, and do not wait for another"},
			&urfave.IntFlag{
				Name: "max-batches", Value: 64, Destination: &o.MaxBatches, Action: cli.Between("--max-batches", 1, 4096),
				Usage: "hold at most `N` batches, however fast they go",
			},
		},
		Action: func(c *urfave.Context) error {
			words := c.Args().Slice()
			queueWords := max(len(words)-commandLength(os.Args), 0)
			if o.Command = words[queueWords:]; len(o.Command) == 0 {
				return cli.Usagef("the command is missing; as in mqobj work nats://HOST/NAME -- cpobj SRC DST")
			}
			addr, err := address(words[:queueWords])
			if err != nil {
				return err
			}
			if _, err := exec.LookPath(o.Command[0]); err != nil {
				return cli.Usagef("cannot run the worker's command: %v", err)
			}
			q, err := queue.Dial(c.Context, addr)
			if err != nil {
				return err
			}
			defer q.Close()
			notifyReady()
			return q.Work(c.Context, o)
		},
	}
}

// commandLength counts the words after "--", which the flag parser removes.
func commandLength(words []string) int {
	for i, word := range words {
		if word == "--" {
			return len(words) - i - 1
		}
	}
	return 0
}

func replayCommand() *urfave.Command {
	var job string
	return &urfave.Command{
		Name: "replay", ArgsUsage: "[QUEUE]", Usage: "print the stored results, to rebuild a ledger",
		Flags: []urfave.Flag{
			&urfave.StringFlag{Name: "job", Destination: &job, DefaultText: "the one that ran last", Usage: "replay the job `NAME`"},
		},
		Action: func(c *urfave.Context) error {
			addr, err := address(c.Args().Slice())
			if err != nil {
				return err
			}
			return queue.Replay(c.Context, addr, job, os.Stdout)
		},
	}
}

func address(args []string) (queue.Address, error) {
	text := os.Getenv("OBJPIPE_QUEUE")
	switch {
	case len(args) > 1:
		return queue.Address{}, cli.Usagef("too many arguments; give one QUEUE")
	case len(args) == 1:
		text = args[0]
	case text == "":
		return queue.Address{}, cli.Usagef("QUEUE is missing; give it as an argument or in OBJPIPE_QUEUE")
	}
	return queue.ParseAddress(text)
}

// notifyReady also hides systemd's socket from the worker's child.
func notifyReady() {
	if _, err := daemon.SdNotify(true, daemon.SdNotifyReady); err != nil {
		cli.Logf("cannot tell systemd that it is ready: %v", err)
	}
}
