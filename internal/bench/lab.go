package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const accessKey, secretKey = "labkey", "labsecret"

// A lab is one row's scratch directory, servers and environment. The remotes "a"
// and "b" are one S3 fake on two ports, so that no tool copies on the server.
type lab struct {
	ctx     context.Context
	dir     string
	env     []string
	urls    map[string]string
	servers []*exec.Cmd
}

func newLab(ctx context.Context) (*lab, error) {
	dir, err := os.MkdirTemp("", "objpipe-bench-")
	if err != nil {
		return nil, err
	}
	l := &lab{ctx: ctx, dir: dir, urls: map[string]string{}}
	l.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "AWS_EC2_METADATA_DISABLED=true", "MC_UPDATE=off", "RCLONE_CONFIG=/dev/null",
		"AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey, "AWS_REGION=us-east-1",
	}
	a, b, cubefs, kodo, upyun := freeAddr(), freeAddr(), freeAddr(), freeAddr(), freeAddr()
	for name, addr := range map[string]string{"a": a, "b": b, "cubefs": cubefs, "kodo": kodo, "upyun": upyun} {
		l.define(name, "http://"+addr)
	}
	l.env = append(l.env, "S3_ENDPOINT_URL=http://"+a)
	if _, err := l.serve(upyun, fmt.Sprintf("fakes s3=%s,%s cubefs=%s kodo=%s upyun=%s", a, b, cubefs, kodo, upyun)); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// define tells objpipe, rclone and mc of a remote.
func (l *lab) define(name, url string) {
	l.urls[name] = url
	own, rclone := "OBJPIPE_"+strings.ToUpper(name), "RCLONE_CONFIG_"+strings.ToUpper(name)
	l.env = append(l.env,
		own+"_ENDPOINT="+url, own+"_ACCESS_KEY="+accessKey, own+"_SECRET_KEY="+secretKey,
		rclone+"_TYPE=s3", rclone+"_PROVIDER=Minio", rclone+"_ENDPOINT="+url,
		rclone+"_ACCESS_KEY_ID="+accessKey, rclone+"_SECRET_ACCESS_KEY="+secretKey,
		"MC_HOST_"+name+"="+strings.Replace(url, "://", "://"+accessKey+":"+secretKey+"@", 1))
}

func (l *lab) close() {
	for _, server := range l.servers {
		stop(server)
	}
	_ = os.RemoveAll(l.dir) // scratch
}

func stop(server *exec.Cmd) {
	if server.ProcessState == nil {
		_ = syscall.Kill(-server.Process.Pid, syscall.SIGKILL) // it may have ended
		_ = server.Wait()
	}
}

func (l *lab) command(script string) *exec.Cmd {
	cmd := exec.CommandContext(l.ctx, "bash", "-c", script)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = l.dir, l.env, &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// serve starts a server that lasts as long as the lab, and waits for its address.
func (l *lab) serve(addr, script string) (*exec.Cmd, error) {
	cmd := l.command(script)
	return cmd, l.launch(addr, cmd)
}

func (l *lab) launch(addr string, cmd *exec.Cmd) error {
	var logged bytes.Buffer
	cmd.Stderr = &logged
	if err := cmd.Start(); err != nil {
		return err
	}
	l.servers = append(l.servers, cmd)
	for range 1500 {
		if conn, err := net.Dial("tcp", addr); err == nil {
			return conn.Close()
		}
		time.Sleep(20 * time.Millisecond)
	}
	stop(cmd)
	return fmt.Errorf("%s did not listen: %s", cmd, &logged)
}

// freeAddr returns a loopback address that nothing listens on.
func freeAddr() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// verb controls the fake behind a remote, and decodes its reply into reply.
func (l *lab) verb(remote, verb string, reply *map[string]int) error {
	resp, err := labClient.Post(l.urls[remote]+"/_lab/"+verb, "", nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(resp.Body) // only for the message
		return fmt.Errorf("%s: %s", verb, text)
	}
	if reply == nil {
		return nil
	}
	return json.NewDecoder(resp.Body).Decode(reply)
}

// labClient only talks to fakes on loopback, whose certificates are their own.
var labClient = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, MaxIdleConnsPerHost: 1000}}

// requests returns how many requests of each kind a fake has had since the last call.
func (l *lab) requests(remote string) (byKind map[string]int, total int, err error) {
	err = l.verb(remote, "counts", &byKind)
	for kind, n := range byKind {
		if !strings.HasPrefix(kind, "bytes_") && !strings.HasPrefix(kind, "met_") {
			total += n
		}
	}
	return byKind, total, err
}

// A cost is what a pipeline took.
type cost struct {
	wall, cpu time.Duration
	// memory lists each stage's peak.
	memory string
}

// pipeline runs "a | b | c" with its output in the file "out", and measures each stage.
func (l *lab) pipeline(script string) (c cost, err error) {
	out, err := os.Create(filepath.Join(l.dir, "out"))
	if err != nil {
		return c, err
	}
	defer out.Close()
	texts := strings.Split(script, " | ")
	stages, logs := make([]*exec.Cmd, len(texts)), make([]bytes.Buffer, len(texts))
	var input *os.File
	began := time.Now()
	for i, text := range texts {
		cmd := l.command("exec " + text)
		cmd.Stdout, cmd.Stderr, stages[i] = out, &logs[i], cmd
		var next, output *os.File
		if i < len(texts)-1 {
			if next, output, err = os.Pipe(); err != nil {
				return c, err
			}
			cmd.Stdout = output
		}
		if input != nil {
			cmd.Stdin = input
		}
		if err := cmd.Start(); err != nil {
			return c, err
		}
		_, _ = input.Close(), output.Close() // the stage has its own; either may be nil
		input = next
	}
	var peaks []string
	for i, cmd := range stages {
		if waitErr := cmd.Wait(); waitErr != nil {
			err = fmt.Errorf("%s: %w: %.2000s", texts[i], waitErr, &logs[i])
		}
		c.cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		peaks = append(peaks, fmt.Sprint(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss*1024/1e6))
	}
	c.wall, c.memory = time.Since(began), strings.Join(peaks, " + ")+" MB"
	return c, err
}

// run runs pipelines for their effect.
func (l *lab) run(scripts ...string) error {
	for _, script := range scripts {
		if _, err := l.pipeline(script); err != nil {
			return err
		}
	}
	return nil
}

// output returns what a pipeline prints.
func (l *lab) output(script string) (string, error) {
	if err := l.run(script); err != nil {
		return "", err
	}
	text, err := os.ReadFile(filepath.Join(l.dir, "out"))
	return string(text), err
}

// wantLines checks how many different lines of the last output hold text.
func (l *lab) wantLines(text string, want int) error {
	cmd := l.command(`grep -F -- "$0" out | LC_ALL=C sort | uniq -u | wc -l`)
	cmd.Args = append(cmd.Args, text)
	count, err := cmd.Output()
	if got := strings.TrimSpace(string(count)); err == nil && got != fmt.Sprint(want) {
		return fmt.Errorf("wrong result: %s keys, want %d", got, want)
	}
	return err
}
