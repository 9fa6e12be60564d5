package main

import (
	"context"
	"fmt"
	"net/url"
	"os"

	urfave "github.com/urfave/cli/v2"

	"objpipe/internal/cli"
	"objpipe/internal/events"
	"objpipe/internal/store"
	"objpipe/internal/store/kodo"
)

// ruleOptions are the flags of subscribe and unsubscribe.
type ruleOptions struct {
	name, sourcesFile string
	store             store.Options
}

func (o *ruleOptions) flags() []urfave.Flag {
	return append([]urfave.Flag{
		&urfave.StringFlag{Name: "rule", Value: "objpipe", Destination: &o.name, Usage: "the rule's `NAME`"},
		sourcesFlag(&o.sourcesFile),
	}, cli.StoreFlags(&o.store)...)
}

func subscribeCommand() *urfave.Command {
	var o ruleOptions
	var addresses urfave.StringSlice
	return &urfave.Command{
		Name: "subscribe", Usage: "make Kodo send a bucket's events to a listener", ArgsUsage: "kodo://BUCKET...",
		Flags: append([]urfave.Flag{&urfave.StringSliceFlag{
			Name: "url", Destination: &addresses, Usage: "the listener's `URL` as Kodo reaches it; a second one is tried if the first fails",
		}}, o.flags()...),
		Action: func(c *urfave.Context) error {
			urls, err := callbackURLs(addresses.Value(), events.NewToken(os.Getenv(events.TokenVariable)))
			if err != nil {
				return err
			}
			return o.eachBucket(c, func(ctx context.Context, loc store.Location, rules *kodo.Rules) (string, error) {
				keys, err := kodo.CredentialsOf(loc)
				if err != nil {
					return "", err
				}
				// The rule has no prefix: which key of a move Kodo would match against it is not documented.
				return "is set", rules.Put(ctx, kodo.Rule{Name: o.name, CallbackURLs: urls, AccessKey: keys.AccessKey})
			})
		},
	}
}

func unsubscribeCommand() *urfave.Command {
	var o ruleOptions
	return &urfave.Command{
		Name: "unsubscribe", Usage: "remove the rule that subscribe made", ArgsUsage: "kodo://BUCKET...", Flags: o.flags(),
		Action: func(c *urfave.Context) error {
			return o.eachBucket(c, func(ctx context.Context, _ store.Location, rules *kodo.Rules) (string, error) {
				err := rules.Delete(ctx, o.name)
				if store.ClassOf(err) == store.NotFound {
					return "was not there", nil
				}
				return "is removed", err
			})
		},
	}
}

// callbackURLs adds the token to each address. Errors do not repeat an address,
// which may hold a secret.
func callbackURLs(addresses []string, token events.Token) ([]string, error) {
	if len(addresses) == 0 {
		return nil, cli.Usagef("--url is missing; give the listener's URL as Kodo reaches it")
	}
	if !token.IsSet() {
		return nil, cli.Usagef("set %s, here and for the listener: Kodo may sign a callback without its body, and the listener refuses that", events.TokenVariable)
	}
	var urls []string
	for _, address := range addresses {
		u, err := url.Parse(address)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
			return nil, cli.Usagef("--url must be http://HOST[:PORT]/… or https://HOST[:PORT]/…")
		}
		token.AddTo(u)
		urls = append(urls, u.String())
	}
	return urls, nil
}

// eachBucket changes the rule of every source, once all their settings have
// proved good. It stops at a failure; the same command can be run again.
func (o *ruleOptions) eachBucket(c *urfave.Context, change func(context.Context, store.Location, *kodo.Rules) (outcome string, err error)) error {
	locs, err := locations(c.Args().Slice(), o.sourcesFile)
	if err != nil {
		return err
	}
	rules := make([]*kodo.Rules, len(locs))
	for i, loc := range locs {
		if loc.Provider != store.Kodo {
			return cli.Usagef("%s is not a kodo:// bucket; set up another store's events with its own tools", loc)
		}
		if rules[i], err = kodo.OpenRules(loc, o.store); err != nil {
			return fmt.Errorf("%s: %w", loc, err)
		}
	}
	token := events.NewToken(os.Getenv(events.TokenVariable))
	for i, loc := range locs {
		outcome, err := change(c.Context, loc, rules[i])
		if err != nil {
			return store.Errorf(store.ClassOf(err), "%s: %s", loc, token.Redact(err.Error()))
		}
		cli.Logf("%s: event rule %q %s", loc, o.name, outcome)
	}
	return nil
}
