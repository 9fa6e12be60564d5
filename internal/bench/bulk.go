package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

const (
	ours       = "objpipe"
	farWeather = "weather?latency=20ms&list-latency=100ms"

	rcloneCopy = "rclone copy --transfers 64 --checkers 64 --fast-list --checksum --use-server-modtime --s3-no-head --s3-no-check-bucket -M "
	mcMirror   = "mc mirror -q --max-workers 64 "
	ourCopy    = "lsobj s3://a@src | cpobj s3://b@dst"
)

// A load is a generated source bucket.
type load struct {
	n, size int
	shape   string
	mixed   bool
	far     bool
}

func (w load) fill(l *lab, remote string) error {
	verb := fmt.Sprintf("fill?bucket=src&n=%d&size=%d&seed=%d", w.n, w.size, 7)
	if w.shape != "" {
		verb += "&shape=" + w.shape
	}
	if w.mixed {
		verb += "&mixed"
	}
	return l.verb(remote, verb, nil)
}

func (w load) prepare(l *lab) error {
	err := errors.Join(w.fill(l, "a"), l.verb("a", "fill?bucket=dst", nil))
	if w.far && err == nil {
		err = l.verb("a", farWeather, nil)
	}
	return err
}

// prepareCopied also copies the bucket.
func (w load) prepareCopied(l *lab) error {
	near := w
	near.far = false
	err := errors.Join(near.prepare(l), l.run(ourCopy))
	if w.far && err == nil {
		err = l.verb("a", farWeather, nil)
	}
	return err
}

// A job is a pipeline that works through a load.
type job struct {
	load
	script string
	// reset runs before each run, and check after it, with the source's requests.
	reset func(*lab) error
	check func(*lab, map[string]int) error
	// counted is the fake whose requests are counted; "a" if empty.
	counted string
	inBytes bool
}

func (j job) as(name string) contender {
	needs := []string{}
	if !strings.HasPrefix(name, ours) {
		needs = append(needs, name)
	}
	return contender{name: name, needs: needs, run: j.run}
}

func (j job) with(script string) job {
	j.script = script
	return j
}

func (j job) run(l *lab) (s sample, err error) {
	counted := cmp.Or(j.counted, "a")
	if j.reset != nil {
		err = j.reset(l)
	}
	if err = errors.Join(err, l.verb(counted, "counts", nil)); err != nil {
		return s, err
	}
	c, err := l.pipeline(j.script)
	if err != nil {
		return s, err
	}
	byKind, requests, err := l.requests(counted)
	if err != nil {
		return s, err
	}
	n := float64(j.n)
	if s.rate = n / c.wall.Seconds(); j.inBytes {
		s.rate = float64(byKind["bytes_in"]) / 1e6 / c.wall.Seconds()
	}
	s.detail = fmt.Sprintf("%s µs CPU each; %s", figure(c.cpu.Seconds()*1e6/n), c.memory)
	switch each := float64(requests) / n; {
	case each > 0.1:
		s.detail += fmt.Sprintf("; %.2f requests each", each)
	case each > 0:
		s.detail += fmt.Sprintf("; %.2f requests per 1,000", each*1000)
	}
	return s, j.check(l, byKind)
}

// listing prints each key on a line that holds marker.
func listing(w load, script, marker string) job {
	return job{load: w, script: script, check: func(l *lab, _ map[string]int) error { return l.wantLines(marker, w.n) }}
}

func emptyDestination(l *lab) error { return l.verb("a", "fill?bucket=dst", nil) }

// bucketsEqual asks the fake itself.
func (w load) bucketsEqual(l *lab, _ map[string]int) error {
	var diff map[string]int
	if err := l.verb("a", "diff?src=src&dst=dst", &diff); err != nil {
		return err
	}
	if diff["same"] != w.n || diff["extra"] > 0 {
		return fmt.Errorf("wrong result: %v", diff)
	}
	return nil
}

func copying(w load) job {
	return job{load: w, script: ourCopy, reset: emptyDestination, check: w.bucketsEqual}
}

// checkedBy replaces the check by a pipeline that must succeed.
func (j job) checkedBy(script string) job {
	j.check = func(l *lab, _ map[string]int) error { return l.run(script) }
	return j
}

// rechecking is work on equal buckets, which must read and write no object.
func rechecking(w load, script string) job {
	return job{load: w, script: script, check: func(l *lab, requests map[string]int) error {
		// One HEAD is how rclone tells a file from a folder.
		if requests["get"]+requests["put"] > 0 || requests["head"] > 2 {
			return fmt.Errorf("wrong result: it made the requests %v", requests)
		}
		return w.bucketsEqual(l, nil)
	}}
}
