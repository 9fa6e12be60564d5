package main

import (
	"encoding/json"
	"os"
	"time"
	"unicode/utf8"

	urfave "github.com/urfave/cli/v2"

	"objpipe/internal/cli"
	"objpipe/internal/ledger"
	"objpipe/internal/stream"
)

func jobFlag() urfave.Flag {
	return &urfave.StringFlag{Name: "job", Usage: "only the job called `NAME`", DefaultText: "all jobs"}
}

func classFlag() urfave.Flag {
	return &urfave.StringFlag{Name: "class", Usage: "only this `CLASS` of failure, or kind of difference"}
}

func selection(c *urfave.Context) ledger.Selection {
	return ledger.Selection{Job: c.String("job"), Class: c.String("class")}
}

func command(name, usage string, do func(*urfave.Context, *ledger.Ledger) error, flags ...urfave.Flag) *urfave.Command {
	return &urfave.Command{Name: name, Usage: usage, ArgsUsage: "LEDGER", Flags: flags, Action: withLedger(do)}
}

func ledgerCommands() []*urfave.Command {
	return []*urfave.Command{
		command("errors", "print stored failures, differences and parked events, as input for cpobj", printErrors, jobFlag(), classFlag()),
		command("clear", "drop stored failures and job-level errors; their ranges stay unfinished", clearFailures, jobFlag()),
		command("reset", "forget jobs, with their progress and destination; spooled events stay", reset, jobFlag()),
		command("revive", "make parked and backing-off events due again", revive, jobFlag(), classFlag()),
		command("unreadable", "print the latest event bodies that evtail could not understand", printUnreadable),
	}
}

func printErrors(c *urfave.Context, l *ledger.Ledger) error {
	out := stream.NewWriter(os.Stdout)
	for page, err := range l.Failures(c.Context, selection(c)) {
		if err != nil {
			return err
		}
		if err := out.Batch(page, nil); err != nil {
			return err
		}
	}
	return nil
}

func clearFailures(c *urfave.Context, l *ledger.Ledger) error {
	n, err := l.Clear(c.Context, c.String("job"))
	return report("stored failures dropped", n, err)
}

func reset(c *urfave.Context, l *ledger.Ledger) error {
	n, err := l.Reset(c.Context, c.String("job"))
	return report("jobs forgotten", n, err)
}

func revive(c *urfave.Context, l *ledger.Ledger) error {
	n, err := l.Revive(c.Context, selection(c))
	return report("events revived", n, err)
}

func report(what string, n int64, err error) error {
	if err == nil {
		cli.Logf("%s: %d", what, n)
	}
	return err
}

func printUnreadable(c *urfave.Context, l *ledger.Ledger) error {
	bodies, err := l.Unreadables(c.Context)
	if err != nil {
		return err
	}
	out := json.NewEncoder(os.Stdout)
	for _, u := range bodies {
		line := struct {
			At     time.Time `json:"at"`
			Reason string    `json:"reason"`
			Size   int       `json:"size"`
			Body   string    `json:"body"`
			Exact  []byte    `json:"body_base64,omitempty"`
		}{At: u.At, Reason: u.Reason, Size: u.Size, Body: string(u.Body)}
		if !utf8.Valid(u.Body) {
			line.Exact = u.Body
		}
		if err := out.Encode(line); err != nil {
			return err
		}
	}
	return nil
}
