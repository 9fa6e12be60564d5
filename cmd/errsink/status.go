package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	urfave "github.com/urfave/cli/v2"

	"objpipe/internal/cli"
	"objpipe/internal/ledger"
	"objpipe/internal/metrics"
	"objpipe/internal/status"
)

const (
	watchEvery  = 2 * time.Second
	clearScreen = "\x1b[H\x1b[2J"
)

func statusCommands() []*urfave.Command {
	return []*urfave.Command{
		command("status", "show every job, and what is ready for cut-over", showStatus,
			&urfave.BoolFlag{Name: "json", Usage: "print one line of JSON instead of a table", DisableDefaultText: true},
			&urfave.BoolFlag{Name: "watch", Usage: "print it again every " + watchEvery.String() + ", until interrupted", DisableDefaultText: true}),
		command("serve", "serve a read-only status page and Prometheus /metrics", serve,
			&urfave.StringFlag{Name: "listen", Value: "127.0.0.1:9477", Usage: "listen on `ADDR` (:PORT is loopback only); there is no authentication"}),
	}
}

func showStatus(c *urfave.Context, l *ledger.Ledger) error {
	for {
		report, err := status.Read(c.Context, l)
		if err != nil {
			return err
		}
		var text bytes.Buffer
		if c.Bool("json") {
			err = json.NewEncoder(&text).Encode(report)
		} else {
			if c.Bool("watch") && cli.IsTerminal(os.Stdout) {
				text.WriteString(clearScreen)
			}
			err = report.WriteTable(&text)
		}
		if err == nil {
			_, err = text.WriteTo(os.Stdout)
		}
		if err != nil || !c.Bool("watch") {
			return err
		}
		select {
		case <-time.After(watchEvery):
		case <-c.Done():
			return nil
		}
	}
}

func serve(c *urfave.Context, l *ledger.Ledger) error {
	listener, err := metrics.Listen(c.String("listen"))
	if err != nil {
		return err
	}
	handler := status.Handler(l)
	if addr, ok := listener.Addr().(*net.TCPAddr); ok && addr.IP.IsLoopback() {
		handler = status.LocalOnly(handler)
	}
	server := metrics.NewServer(handler)
	context.AfterFunc(c.Context, func() { server.Close() })
	cli.Logf("serving http://%s/ and /metrics", listener.Addr())
	if _, err := daemon.SdNotify(false, daemon.SdNotifyReady); err != nil {
		cli.Logf("telling systemd: %v", err)
	}
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
