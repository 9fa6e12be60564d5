// Errsink ends a pipeline: it records progress and failures in a ledger, and shows them.
package main

import (
	urfave "github.com/urfave/cli/v2"

	"objpipe/internal/cli"
	"objpipe/internal/ledger"
)

const description = `Records the marks, tallies and failures of the stream on stdin in LEDGER, an SQLite
file that many pipelines can share. Its exit status speaks for the whole pipe:
0 done, 1 some objects failed or differ, 2 wrong usage, 3 cut short.

   lsobj --state m.db s3://old@photos | cpobj s3://new@photos | errsink m.db
   errsink status m.db
   errsink errors m.db | cpobj s3://old@photos s3://new@photos | errsink m.db`

func main() {
	cli.Main(&urfave.App{
		Name:        "errsink",
		Usage:       "keep a pipeline's progress and failures, and show them",
		UsageText:   "... | errsink [--cap N] LEDGER\nerrsink COMMAND [options] LEDGER",
		Description: description,
		Flags: []urfave.Flag{
			&urfave.IntFlag{
				Name: "cap", Value: ledger.DefaultCap, Action: cli.Between("--cap", 0, 10_000_000),
				Usage: "store at most `N` failures for the job; all are counted",
			},
		},
		Action:   record,
		Commands: append(statusCommands(), ledgerCommands()...),
	})
}

func ledgerPath(c *urfave.Context) (string, error) {
	if c.NArg() != 1 || c.Args().First() == "" {
		return "", cli.Usagef("give one LEDGER file, after the command if there is one; see %s --help", c.Command.HelpName)
	}
	return c.Args().First(), nil
}

// withLedger makes an action of a function that works on an existing ledger.
func withLedger(do func(*urfave.Context, *ledger.Ledger) error) urfave.ActionFunc {
	return func(c *urfave.Context) error {
		path, err := ledgerPath(c)
		if err != nil {
			return err
		}
		if c.IsSet("job") && c.String("job") == "" { // an unset shell variable must not select every job
			return cli.Usagef("--job is empty; give a name from errsink status, or leave it out for all jobs")
		}
		l, err := ledger.OpenExisting(path)
		if err != nil {
			return err
		}
		defer l.Close()
		return do(c, l)
	}
}
