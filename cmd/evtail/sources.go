package main

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"objpipe/internal/cli"
	"objpipe/internal/events"
	"objpipe/internal/store"
	"objpipe/internal/store/kodo"
	"objpipe/internal/store/upyun"
)

// locations returns the sources in the arguments and the file, each once, or
// failing both the one in the environment.
func locations(args []string, file string) ([]store.Location, error) {
	var locs []store.Location
	if file != "" {
		var err error
		if locs, err = readSources(file); err != nil {
			return nil, fmt.Errorf("--sources %s: %w", file, err)
		}
	} else if len(args) == 0 {
		args = []string{""}
	}
	for _, arg := range args {
		loc, err := cli.Location("SRC", arg)
		if err != nil {
			return nil, err
		}
		locs = append(locs, loc)
	}
	var distinct []store.Location
	for _, loc := range locs {
		if loc.Provider == store.Dir {
			// Nothing here opens a source, so a mistyped word would pass for one.
			if info, err := os.Stat(loc.Bucket); err != nil || !info.IsDir() {
				return nil, cli.Usagef("%s is not a directory; a bucket is s3://…, kodo://… or upyun://…, and a file of them follows --sources", loc)
			}
		}
		if !slices.Contains(distinct, loc) {
			distinct = append(distinct, loc)
		}
	}
	return distinct, nil
}

// readSources reads one location a line, leaving out blank lines and comments.
func readSources(file string) ([]store.Location, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, cli.Usagef("%w", err)
	}
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, cli.Usagef("it is not UTF-8; save it as UTF-8")
	}
	var locs []store.Location
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\uFEFF"), "\n") {
		line = strings.TrimLeft(strings.TrimRight(line, "\r"), " \t")
		if line == "" || line[0] == '#' {
			continue
		}
		// A prefix may hold a space or a "#", but one that was not meant would
		// have every event ignored.
		if strings.ContainsAny(line, " \t\r") {
			return nil, cli.Usagef("line %d has white space in or after its location; put comments on lines of their own, and give a prefix with a space as an argument", i+1)
		}
		loc, err := store.ParseLocation(line)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		locs = append(locs, loc)
	}
	if len(locs) == 0 {
		return nil, cli.Usagef("it names no source")
	}
	return locs, nil
}

// withSignatures gives each source the check of its provider's signature, if
// its credentials are set. A listener needs none where callers show the token.
func withSignatures(locs []store.Location) []events.Source {
	sources := make([]events.Source, len(locs))
	for i, loc := range locs {
		sources[i].Location = loc
		switch loc.Provider {
		case store.Kodo:
			if keys, err := kodo.CredentialsOf(loc); err == nil {
				sources[i].Signed = func(r *http.Request, body []byte) bool {
					bodySigned, err := kodo.VerifyCallback(r, body, keys)
					return err == nil && bodySigned
				}
			}
		case store.Upyun:
			if operator, err := upyun.CredentialsOf(loc); err == nil {
				sources[i].Signed = func(r *http.Request, body []byte) bool {
					return upyun.VerifyCallback(r, body, operator) == nil
				}
			}
		}
	}
	return sources
}
