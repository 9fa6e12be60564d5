package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// eventScript makes wrk post a MinIO event for a new key each time.
const eventScript = `local n = 0
request = function()
  n = n + 1
  local key = string.format("%08x%08x.jpg", math.random(2^31), n)
  return wrk.format("POST", "/", {["Content-Type"] = "application/json"},
    '{"EventName":"s3:ObjectCreated:Put","Key":"src/' .. key .. '","Records":[{"eventVersion":"2.0","eventSource":"minio:s3",' ..
    '"eventTime":"2027-01-01T00:00:00.000Z","eventName":"s3:ObjectCreated:Put","userIdentity":{"principalId":"labkey"},' ..
    '"s3":{"s3SchemaVersion":"1.0","configurationId":"Config","bucket":{"name":"src","arn":"arn:aws:s3:::src"},' ..
    '"object":{"key":"' .. key .. '","size":5,"eTag":"5d41402abc4b2a76b9719d911017c592","sequencer":"18F7048CA8CBE99B"}}}]}')
end`

const nginxConfig = `daemon off; worker_processes auto; pid nginx.pid; error_log stderr;
events { worker_connections 1024; }
http {
  access_log off; keepalive_requests 10000000;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  upstream store { server %s; keepalive 128; keepalive_requests 10000000; }
  server { listen %s; location / { proxy_pass http://store; proxy_http_version 1.1; proxy_set_header Connection ""; } }
}`

func serviceRows(n func(int) int) []row {
	wrk := []string{"wrk"}
	copied, misses := load{n: 100, size: 4096}, load{n: 1, size: 4096, far: true}
	events := load{n: n(10_000), size: 4096}
	return []row{{
		name: "accept events, 64 connections", target: 0.4, unit: "events/s",
		prepare:    func(l *lab) error { return os.WriteFile(filepath.Join(l.dir, "event.lua"), []byte(eventScript), 0o600) },
		contenders: []contender{{name: ours, needs: wrk, run: acceptEvents}, {name: "a bare Go handler", needs: wrk, run: readBodies}},
	}, {
		name: "event to destination", prepare: events.prepare, unit: "events/s",
		contenders: []contender{{name: ours, run: events.followEvents}},
	}, {
		name: "srvobj on a hit", prepare: copied.prepareCopied, target: 0.5, unit: "requests/s",
		contenders: []contender{{name: ours, needs: wrk, run: hitSrvobj}, {name: "nginx", needs: []string{"wrk", "nginx"}, run: hitNginx}},
	}, {
		name: "srvobj, 1,000 misses of a key at once", prepare: misses.prepare, unit: "requests/s",
		contenders: []contender{{name: ours, run: missTogether}},
	}}
}

var wrkTotals = regexp.MustCompile(`(?s)(\d+) requests in.*Requests/sec: +([\d.]+)`)

// wrk loads a URL for five seconds, and returns the rate and the number of replies.
func (l *lab) wrk(args string) (s sample, replies int, err error) {
	text, err := l.output("wrk -t1 -c64 -d5s " + args)
	m := wrkTotals.FindStringSubmatch(text)
	if err != nil || m == nil || strings.Contains(text, "Non-2xx") || strings.Contains(text, "Socket errors") {
		return s, 0, errors.Join(err, fmt.Errorf("wrong result: %s", text))
	}
	replies, _ = strconv.Atoi(m[1]) // the pattern matched
	s.rate, err = strconv.ParseFloat(m[2], 64)
	return s, replies, err
}

func acceptEvents(l *lab) (sample, error) {
	addr := freeAddr()
	state := "spool-" + addr + ".db"
	server, err := l.serve(addr, "exec evtail --state "+state+" --listen "+addr+" s3://a@src s3://a@dst")
	if err != nil {
		return sample{}, err
	}
	s, answered, err := l.wrk("-s event.lua http://" + addr)
	if stop(server); err != nil {
		return s, err
	}
	text, err := l.output("errsink status --json " + state)
	stored := 0
	for _, m := range regexp.MustCompile(`"waiting": *(\d+)`).FindAllStringSubmatch(text, -1) {
		waiting, _ := strconv.Atoi(m[1]) // the pattern matched
		stored = max(stored, waiting)
	}
	if err == nil && stored < answered {
		err = fmt.Errorf("wrong result: %d events were answered, and %d outlived kill -9", answered, stored)
	}
	return s, err
}

func readBodies(l *lab) (sample, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return sample{}, err
	}
	server := &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })}
	go func() { _ = server.Serve(listener) }() // until Close
	defer server.Close()
	s, _, err := l.wrk("-s event.lua http://" + listener.Addr().String())
	return s, err
}

// fetch makes a request that must succeed, and returns the length of the reply.
func fetch(method, url, body string) (int64, error) {
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return 0, err
	}
	resp, err := labClient.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("wrong result: %s", resp.Status)
	}
	return io.Copy(io.Discard, resp.Body)
}

func (l *lab) sourceKeys() ([]string, error) {
	text, err := l.output("lsobj --format keys s3://a@src")
	return strings.Fields(text), err
}

// followEvents posts 1,000 events a second. It times each from when it was due
// to cpobj's report, which comes after the write and the second look.
func (w load) followEvents(l *lab) (s sample, err error) {
	keys, err := l.sourceKeys()
	if err = errors.Join(err, emptyDestination(l)); err != nil {
		return s, err
	}
	addr := freeAddr()
	follower := l.command(fmt.Sprintf("exec 3>&1; evtail --state %[1]s.db --listen %[1]s s3://a@src | cpobj -v --delete s3://b@dst | tee /dev/fd/3 | errsink %[1]s.db", addr))
	reports, err := follower.StdoutPipe()
	if err != nil {
		return s, err
	}
	if err := l.launch(addr, follower); err != nil {
		return s, err
	}
	defer stop(follower)

	began, due := time.Now(), map[string]time.Time{}
	for i, key := range keys {
		due[key] = began.Add(time.Duration(i) * time.Millisecond)
	}
	var posts errgroup.Group
	posts.Go(func() error {
		for _, key := range keys {
			time.Sleep(time.Until(due[key]))
			posts.Go(func() error {
				_, err := fetch(http.MethodPost, "http://"+addr, `{"key":"`+key+`"}`)
				if err != nil {
					_ = reports.Close() // no report will come
				}
				return err
			})
		}
		return nil
	})
	var delays []time.Duration
	for lines := bufio.NewScanner(reports); len(delays) < len(keys) && lines.Scan(); {
		var line struct{ Key string }
		if json.Unmarshal(lines.Bytes(), &line) == nil && line.Key != "" {
			delays = append(delays, time.Since(due[line.Key]))
		}
	}
	s.rate = float64(len(keys)) / time.Since(began).Seconds()
	if err := errors.Join(posts.Wait(), w.bucketsEqual(l, nil)); err != nil {
		return s, err
	}
	slices.Sort(delays)
	s.detail = fmt.Sprintf("median %d ms; p99 %d ms", delays[len(delays)/2].Milliseconds(), delays[len(delays)*99/100].Milliseconds())
	return s, nil
}

func srvobjOn(addr string) string {
	return "exec srvobj --listen " + addr + " --tombstones gone s3://a@src s3://b@dst"
}

func hitSrvobj(l *lab) (sample, error) {
	addr := freeAddr()
	return l.hit(addr, srvobjOn(addr))
}

func hitNginx(l *lab) (sample, error) {
	addr := freeAddr()
	config := fmt.Appendf(nil, nginxConfig, strings.TrimPrefix(l.urls["b"], "http://"), addr)
	if err := os.WriteFile(filepath.Join(l.dir, "nginx.conf"), config, 0o600); err != nil {
		return sample{}, err
	}
	return l.hit(addr, `exec nginx -p "$PWD" -e stderr -c nginx.conf`)
}

// withProxy runs use on the URL of the first key, behind the proxy that script starts.
func (l *lab) withProxy(addr, script string, use func(url string) error) error {
	keys, err := l.sourceKeys()
	if err != nil {
		return err
	}
	server, err := l.serve(addr, script)
	if err != nil {
		return err
	}
	defer stop(server)
	return use("http://" + addr + "/dst/" + keys[0])
}

func fetchObject(url string) error {
	size, err := fetch(http.MethodGet, url, "")
	if err == nil && size != 4096 {
		return fmt.Errorf("wrong result: %d bytes", size)
	}
	return err
}

func (l *lab) hit(addr, script string) (s sample, err error) {
	err = l.withProxy(addr, script, func(url string) (err error) {
		s, _, err = l.wrk(url)
		return errors.Join(err, fetchObject(url))
	})
	return s, err
}

func missTogether(l *lab) (s sample, err error) {
	const callers = 1000
	addr := freeAddr()
	err = l.withProxy(addr, srvobjOn(addr), func(url string) error {
		if err := errors.Join(emptyDestination(l), l.verb("a", "counts", nil)); err != nil {
			return err
		}
		var all sync.WaitGroup
		errs, began := make([]error, callers), time.Now()
		for i := range errs {
			all.Go(func() { errs[i] = fetchObject(url) })
		}
		all.Wait()
		s.rate = callers / time.Since(began).Seconds()
		counts, _, err := l.requests("a")
		// The one fake is both stores, and every caller reads the destination once.
		s.detail = fmt.Sprintf("%d read of the source", counts["bytes_out"]/4096-callers)
		return errors.Join(err, errors.Join(errs...))
	})
	return s, err
}
