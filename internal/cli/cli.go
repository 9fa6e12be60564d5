// Package cli owns what all the commands share: exit statuses, signals, flag
// handling, messages and the progress line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

	"objpipe/internal/store"
)

// Version is set by the linker in a release build.
var Version string

// The exit statuses of every tool.
const (
	ExitOK       = 0
	ExitFailures = 1
	ExitUsage    = 2
	ExitCutShort = 3
)

// ErrFailures says that the run finished, and that some objects failed or
// differ. It prints nothing: the summary has said so.
var ErrFailures = errors.New("some objects failed or differ")

// ErrInterrupted says that a signal stopped the run.
var ErrInterrupted = &store.Error{Class: store.Canceled, Err: errors.New("interrupted by a signal")}

// Usagef returns an error that exits with ExitUsage.
func Usagef(format string, args ...any) error {
	return store.Errorf(store.Config, format, args...)
}

// ExitStatus maps the result of a run to its exit status.
func ExitStatus(err error) int {
	switch {
	case err == nil:
		return ExitOK
	case errors.Is(err, ErrFailures):
		return ExitFailures
	case store.ClassOf(err) == store.Config:
		return ExitUsage
	}
	return ExitCutShort
}

// Main runs the app and exits. The first SIGINT or SIGTERM cancels the action's
// context with the cause ErrInterrupted, which asks it to drain; the second quits.
func Main(app *cli.App) {
	toolName = app.Name
	// A crash would otherwise exit 2, which says that nothing was done and is not restarted.
	debug.SetTraceback("crash")
	// With SIGPIPE caught, a closed pipe is an error that the tool can act on.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, drain := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		drain(ErrInterrupted)
		<-signals
		os.Exit(ExitCutShort)
	}()

	prepare(app)
	var err error
	if len(os.Args) == 3 && os.Args[1] == generateFlag {
		err = generate(app, os.Args[2])
	} else {
		err = app.RunContext(ctx, append(os.Args[:1:1], flagsFirst(app.Flags, app.Commands, os.Args[1:])...))
	}
	if err != nil && !errors.Is(err, ErrFailures) {
		Logf("%v", err)
	}
	os.Exit(ExitStatus(err))
}

func prepare(app *cli.App) {
	// -v means "verbose" here.
	cli.VersionFlag = &cli.BoolFlag{Name: "version", Usage: "print the version", DisableDefaultText: true}
	onUsageError := func(c *cli.Context, err error, _ bool) error {
		return Usagef("%v; see %s --help", err, c.Command.HelpName)
	}
	app.Version = version()
	app.HideHelpCommand = true
	app.DisableSliceFlagSeparator = true // globs and keys hold commas
	app.OnUsageError = onUsageError
	app.ExitErrHandler = func(*cli.Context, error) {}
	for _, command := range app.Commands {
		command.OnUsageError = onUsageError
		command.HideHelpCommand = true
	}
}

// flagsFirst moves flags in front of the arguments, where the parser looks for
// them. Everything after "--" stays an argument.
func flagsFirst(known []cli.Flag, commands []*cli.Command, words []string) []string {
	var flags, args []string
	for i := 0; i < len(words); i++ {
		word := words[i]
		switch {
		case word == "--":
			return slices.Concat(flags, []string{"--"}, args, words[i+1:])
		case len(word) > 1 && word[0] == '-':
			flags = append(flags, word)
			if takesValue(known, word) {
				if i++; i == len(words) {
					return flags // the parser reports the missing value
				}
				flags = append(flags, words[i])
			}
		default:
			at := slices.IndexFunc(commands, func(c *cli.Command) bool { return c.HasName(word) })
			if at >= 0 && len(args) == 0 {
				// Flags typed before the subcommand are its own too, so none is ignored.
				return append([]string{word}, flagsFirst(commands[at].Flags, nil, slices.Concat(flags, words[i+1:]))...)
			}
			args = append(args, word)
		}
	}
	return slices.Concat(flags, args)
}

func takesValue(known []cli.Flag, word string) bool {
	for _, flag := range known {
		for _, name := range flag.Names() {
			if word == "-"+name || word == "--"+name {
				doc, ok := flag.(cli.DocGenerationFlag)
				return ok && doc.TakesValue()
			}
		}
	}
	return false
}

// Location parses a location argument, or the variable that stands in for it
// when the argument is empty. role is "SRC" or "DST".
func Location(role, arg string) (store.Location, error) {
	if arg == "" {
		arg = os.Getenv("OBJPIPE_" + role)
	}
	if arg == "" {
		return store.Location{}, Usagef("%[1]s is missing; give it as an argument or in OBJPIPE_%[1]s", role)
	}
	loc, err := store.ParseLocation(arg)
	if err != nil {
		return loc, fmt.Errorf("%s: %w", role, err)
	}
	return loc, nil
}
