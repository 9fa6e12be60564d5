// Command fakes serves fake stores on loopback, for the demo and the benchmarks.
package main

import (
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"

	"objpipe/internal/fake/cubefs"
	"objpipe/internal/fake/kodo"
	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/upyun"
)

const usage = `usage: fakes [flags] KIND[=ADDR[,ADDR…]]…

Serves one empty store for each KIND (s3, cubefs, kodo or upyun), on a free
loopback port or on all the ADDRs. Once all are listening it prints "KIND URL"
for each address, in order. docs/testing.md lists the verbs under /_lab/.

`

type options struct {
	accessKey, secretKey, certFile string
	checkS3                        bool
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("fakes: ")
	var o options
	flag.StringVar(&o.accessKey, "access-key", "labkey", "the access key, or Upyun's operator")
	flag.StringVar(&o.secretKey, "secret-key", "labsecret", "the secret key, or Upyun's password")
	flag.BoolVar(&o.checkS3, "check-s3", false, "check signatures on s3 too, at some cost in CPU")
	flag.StringVar(&o.certFile, "tls", "", "serve HTTPS, and write the self-signed certificate to this `file`")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flag.PrintDefaults()
	}
	flag.Parse()

	sites, err := o.listen(flag.Args())
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(serve(sites, os.Stdout))
}

// A site is a store on one of its addresses.
type site struct {
	kind, url string
	listener  net.Listener
	handler   http.Handler
}

func (o options) listen(args []string) (sites []site, err error) {
	if len(args) == 0 {
		return nil, errors.New("name a store to serve; see -help")
	}
	scheme, secure := "http://", func(l net.Listener) net.Listener { return l }
	if o.certFile != "" {
		config, err := selfSigned(o.certFile)
		if err != nil {
			return nil, err
		}
		scheme, secure = "https://", func(l net.Listener) net.Listener { return tls.NewListener(l, config) }
	}
	for _, arg := range args {
		kind, addrs, given := strings.Cut(arg, "=")
		if !given {
			addrs = "127.0.0.1:0"
		}
		handler, err := o.newStore(kind)
		if err != nil {
			return nil, err
		}
		for addr := range strings.SplitSeq(addrs, ",") {
			l, err := listenOnLoopback(addr)
			if err != nil {
				return nil, err
			}
			sites = append(sites, site{kind, scheme + l.Addr().String(), secure(l), handler})
		}
	}
	return sites, nil
}

// listenOnLoopback takes no other address, because anyone may use the verbs.
func listenOnLoopback(addr string) (net.Listener, error) {
	host, _, _ := net.SplitHostPort(addr)
	if !net.ParseIP(host).IsLoopback() {
		return nil, fmt.Errorf("%q is no loopback address such as 127.0.0.1:9101", addr)
	}
	return net.Listen("tcp", addr)
}

func (o options) newStore(kind string) (http.Handler, error) {
	keys := s3lab.Credential{AccessKey: o.accessKey, SecretKey: o.secretKey}
	switch kind {
	case "s3":
		s := s3lab.New()
		if o.checkS3 {
			s.Authorize(keys)
		}
		return s, nil
	case "cubefs":
		s := cubefs.New()
		s.Authorize(keys)
		return s, nil
	case "kodo":
		return kodo.New(o.accessKey, o.secretKey), nil
	case "upyun":
		return upyun.New(o.accessKey, o.secretKey), nil
	}
	return nil, fmt.Errorf("no store %q; the kinds are s3, cubefs, kodo and upyun, and flags go first", kind)
}

// serve announces the sites in one write, so that a script that has seen the
// first line has them all, and runs until one fails.
func serve(sites []site, out io.Writer) error {
	var lines strings.Builder
	failed := make(chan error, len(sites))
	for _, s := range sites {
		fmt.Fprintln(&lines, s.kind, s.url)
		go func() { failed <- http.Serve(s.listener, s.handler) }()
	}
	if _, err := io.WriteString(out, lines.String()); err != nil {
		return err
	}
	return <-failed
}
