package cli

import (
	"errors"
	"math"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"objpipe/internal/store"
)

// Size is a flag value in bytes, typed as 4096, 10MB or 256MiB.
type Size int64

// Set parses the flag's text.
func (s *Size) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 {
		return errors.New("want a size such as 4096, 10MB or 256MiB")
	}
	*s = Size(n)
	return nil
}

func (s *Size) String() string {
	if s == nil || *s == 0 {
		return ""
	}
	return humanize.IBytes(uint64(*s))
}

// Between returns a flag action that refuses a number outside [low, high].
func Between(name string, low, high int) func(*cli.Context, int) error {
	return func(_ *cli.Context, n int) error {
		if n < low || n > high {
			return Usagef("%s must be from %d to %d", name, low, high)
		}
		return nil
	}
}

// StoreFlags returns the flags, bound to o, of every tool that talks to a store.
func StoreFlags(o *store.Options) []cli.Flag {
	return []cli.Flag{
		&cli.IntFlag{
			Name: "attempts", Value: store.DefaultAttempts, Destination: &o.Attempts, Action: Between("--attempts", 1, 1000),
			Usage: "try each request up to `N` times",
		},
		&cli.DurationFlag{
			Name: "stall-timeout", Value: store.DefaultStall, Destination: &o.Stall,
			Usage: "cut and retry a request that moves under 1 KiB/s for `DURATION`",
		},
		&cli.Float64Flag{
			Name: "rps", Destination: &o.RequestRate, DefaultText: "no limit",
			Usage: "send each store at most `N` requests a second",
			Action: func(_ *cli.Context, n float64) error {
				if n < 0 || math.IsNaN(n) {
					return Usagef("--rps must not be negative")
				}
				return nil
			},
		},
	}
}
