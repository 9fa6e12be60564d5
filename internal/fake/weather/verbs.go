package weather

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// VerbPath starts the path of every request that controls a fake.
const VerbPath = "/_lab/"

// A Verb serves one control request. A reply that is not nil is sent as JSON.
type Verb func(r *http.Request) (reply any, err error)

// ServeVerb answers a request under VerbPath, and reports whether r was one.
// It knows "weather" and "counts"; more holds the fake's own verbs.
func (s *Station) ServeVerb(w http.ResponseWriter, r *http.Request, more map[string]Verb) bool {
	name, ok := strings.CutPrefix(r.URL.Path, VerbPath)
	if !ok {
		return false
	}
	var reply any
	var err error
	switch {
	case more[name] != nil:
		reply, err = more[name](r)
	case name == "weather":
		err = s.setWeatherFrom(r.URL.Query())
	case name == "counts":
		reply = s.Counts()
	default:
		err = fmt.Errorf("no verb %q", name)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	} else if reply != nil {
		_ = json.NewEncoder(w).Encode(reply)
	}
	return true
}

func (s *Station) setWeatherFrom(query url.Values) error {
	var c Conditions
	err := ParseQuery(query, func(f *flag.FlagSet) {
		f.DurationVar(&c.Latency, "latency", 0, "")
		f.DurationVar(&c.ListLatency, "list-latency", 0, "")
		f.Float64Var(&c.FaultRate, "fault-rate", 0, "")
		f.Uint64Var(&c.Seed, "seed", 0, "")
		f.DurationVar(&c.TricklePause, "trickle-pause", 0, "")
		f.Float64Var(&c.MaxRate, "max-rate", 0, "")
		f.DurationVar(&c.ClockOffset, "clock-offset", 0, "")
		f.BoolVar(&c.IgnoreIf, "ignore-if", false, "")
		f.Func("faults", "", func(names string) error {
			for name := range strings.SplitSeq(names, ",") {
				if !slices.Contains(AllFaults, Fault(name)) {
					return fmt.Errorf("the faults are %v", AllFaults)
				}
				c.Faults = append(c.Faults, Fault(name))
			}
			return nil
		})
	})
	if err == nil {
		s.SetWeather(c)
	}
	return err
}

// ParseQuery reads a verb's parameters as the flags that define declares. It
// refuses any other, so that a typing mistake cannot pass for calm weather.
func ParseQuery(query url.Values, define func(*flag.FlagSet)) error {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	define(flags)
	for name := range query {
		arg := "-" + name
		if value := query.Get(name); value != "" {
			arg += "=" + value
		}
		if err := flags.Parse([]string{arg}); err != nil {
			return err
		}
	}
	return nil
}
