// Package testenv owns what tests need around them: the built tools, a clean
// shell to run them in, and fake or real servers on loopback.
package testenv

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// The build must not see what a test later does with t.Setenv or t.Chdir.
var (
	startEnv           = os.Environ()
	startDir, _        = os.Getwd()
	cacheDir, cacheErr = os.UserCacheDir()
)

var (
	findRoot = sync.OnceValues(func() (string, error) {
		goMod, err := goTool(startDir, "env", "GOMOD")
		return filepath.Dir(strings.TrimSpace(goMod)), err
	})
	buildTools = sync.OnceValues(build)
)

// Root returns the top directory of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	root, err := findRoot()
	if err != nil {
		t.Fatal(err)
	}
	return root
}

// Bin returns a directory that holds the tools, built from the checkout as it
// is now. OBJPIPE_TEST_BUILDFLAGS adds flags to the build, such as -race.
func Bin(t testing.TB) string {
	t.Helper()
	dir, err := buildTools()
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func build() (string, error) {
	root, err := findRoot()
	if err != nil {
		return "", err
	}
	if cacheErr != nil {
		return "", cacheErr
	}
	flags := os.Getenv("OBJPIPE_TEST_BUILDFLAGS")
	dir := filepath.Join(cacheDir, "objpipe-test", fmt.Sprintf("%.8x", sha256.Sum256([]byte(root+"\x00"+flags))))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	// Test processes take turns: the first links, and the rest find nothing to do.
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	args := append([]string{"build", "-buildvcs=false", "-o", dir + "/"}, strings.Fields(flags)...)
	if _, err := goTool(root, append(args, "./cmd/...")...); err != nil {
		return "", err
	}
	return dir, dependOnSources(root)
}

// dependOnSources reads the source directories, so that "go test" does not
// reuse a cached result after a tool has changed.
func dependOnSources(root string) error {
	for _, top := range []string{"cmd", "internal"} {
		err := filepath.WalkDir(filepath.Join(root, top), func(_ string, _ fs.DirEntry, err error) error { return err })
		if err != nil {
			return err
		}
	}
	return nil
}

func goTool(dir string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, startEnv, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(out), nil
}
