package torture

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
	"objpipe/internal/testenv"
)

const longestStorm = 2 * time.Second

// mischief now and then does one bad thing, to the stores or to one of the units.
func (w *world) mischief(units ...*testenv.Unit) {
	if w.oneIn(3) {
		w.calm()
	}
	u := pick(w.random, units...)
	switch n := w.random.IntN(40); {
	case n < 7:
		sig := pick(w.random, syscall.SIGKILL, syscall.SIGKILL, syscall.SIGKILL, syscall.SIGTERM)
		w.note("%s: a stage of %s", sig, u.Tools)
		u.Strike(w.random, sig)
	case n < 9 && u.Running():
		w.note("killed: all of %s", u.Tools)
		u.Signal(syscall.SIGKILL)
	case n == 9:
		w.storm(pick(w.random, w.src.Station, &w.dst.Station))
	case n == 10:
		w.note("the credentials expire")
		w.rotateCredentials()
	case n == 11:
		w.note("the disk fills")
		w.disk.fill(units)
	}
}

func (w *world) storm(side *weather.Station) {
	c := w.climate[side]
	if w.oneIn(2) {
		c.MaxRate = 50
	} else {
		c.FaultRate, c.Faults = 0.7, pick(w.random, []weather.Fault{weather.Busy}, weather.QuickFaults)
	}
	w.note("a storm: %+v", c)
	side.SetWeather(c)
	// A step that waits for a throttled tool would otherwise never get to calm it.
	time.AfterFunc(longestStorm, func() { side.SetWeather(w.climate[side]) })
}

// calm ends storms and frees the disk.
func (w *world) calm() {
	for side, c := range w.climate {
		if now := side.Weather(); now.Seed == 0 || now.MaxRate != c.MaxRate || now.FaultRate != c.FaultRate {
			side.SetWeather(c)
		}
	}
	w.disk.free()
}

// renewableCredentials returns the settings of a destination whose keys come
// from a credential helper.
func (w *world) renewableCredentials() []string {
	w.credentials = []s3lab.Credential{{AccessKey: applicationKey, SecretKey: applicationKey}}
	w.rotateCredentials()
	config := w.writeFile("aws-config", fmt.Appendf(nil, "[profile new]\nregion = us-east-1\ncredential_process = cat %s/keys\n", testenv.Dir(w.t)))
	return []string{"AWS_CONFIG_FILE=" + config, "OBJPIPE_NEW_ENDPOINT=" + w.dst.URL}
}

// rotateCredentials ends the tools' keys early, and gives the helper new ones.
func (w *world) rotateCredentials() {
	n := len(w.credentials)
	next := s3lab.Credential{AccessKey: fmt.Sprint("key", n), SecretKey: fmt.Sprint("secret", n), Token: fmt.Sprint("token", n)}
	w.credentials = append(w.credentials, next)
	w.dst.Authorize(slices.Clone(w.credentials)...)
	w.writeFile("keys", asJSON(object{
		"Version": 1, "AccessKeyId": next.AccessKey, "SecretAccessKey": next.SecretKey, "SessionToken": next.Token,
		"Expiration": time.Now().Add(time.Hour),
	}))
	if n > 1 {
		w.credentials[n-1].Expires = time.Now()
		w.dst.Authorize(slices.Clone(w.credentials)...)
	}
}

func (w *world) writeFile(name string, content []byte) string {
	path := filepath.Join(testenv.Dir(w.t), name)
	if err := errors.Join(os.WriteFile(path+".new", content, 0o600), os.Rename(path+".new", path)); err != nil {
		w.t.Fatal(err)
	}
	return path
}

const diskSize = 16 * mib

// A disk holds the ledger: a small file system of its own where mounting is
// allowed, and otherwise a directory that fills by a limit on the size of files.
type disk struct {
	t             *testing.T
	dir           string
	mounted, full bool
	// limited are the runs that have the limit, which cannot be lifted.
	limited []*testenv.Process
}

func newDisk(t *testing.T) *disk {
	d := &disk{t: t, dir: t.TempDir()}
	if d.mounted = syscall.Mount("torture", d.dir, "tmpfs", 0, fmt.Sprint("size=", diskSize)) == nil; d.mounted {
		t.Cleanup(func() { _ = syscall.Unmount(d.dir, syscall.MNT_DETACH) }) // TempDir's removal reports a failure
	}
	return d
}

func (d *disk) fill(units []*testenv.Unit) {
	d.full = true
	if !d.mounted {
		for _, u := range units {
			d.limit(u)
		}
	} else if err := os.WriteFile(d.dir+"/ballast", make([]byte, diskSize), 0o600); !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("the disk did not fill: %v", err)
	}
}

func (d *disk) limit(u *testenv.Unit) {
	if !u.Running() {
		return
	}
	d.limited = append(d.limited, u.Process)
	for _, pid := range slices.Concat(u.Pids("evtail"), u.Pids("errsink")) {
		_ = unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{}, nil) // it may just have ended
	}
}

func (d *disk) free() {
	for _, p := range d.limited {
		p.Kill()
	}
	if d.full && d.mounted {
		if err := os.Remove(d.dir + "/ballast"); err != nil {
			d.t.Fatal(err)
		}
	}
	d.full, d.limited = false, nil
}
