package opstest

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/testenv"
)

// pages returns the text of the README and of every page under docs, by path.
func pages(t *testing.T) map[string]string {
	found := map[string]string{}
	for _, pattern := range []string{"README.md", "docs/*.md", "docs/*/*.md"} {
		paths, _ := filepath.Glob(filepath.Join(testenv.Root(t), pattern))
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			found[path] = string(text)
		}
	}
	return found
}

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	// Examples that need NATS, ssh or other people's programs have tests of their own.
	example  = regexp.MustCompile(`^(lsobj|errsink|printf|xargs|srvobj|evtail .*--listen) `)
	listenOn = regexp.MustCompile(`--listen :\d+`)
)

func TestThePipelinesInTheDocsRun(t *testing.T) {
	total := 0
	for path, text := range pages(t) {
		for _, block := range shellBlock.FindAllStringSubmatch(text, -1) {
			lines := slices.DeleteFunc(strings.Split(block[1], "\n"), func(line string) bool {
				return !example.MatchString(line) || strings.Contains(line, "mqobj") || strings.Contains(line, "/var/lib")
			})
			if total += len(lines); len(lines) > 0 {
				t.Run(filepath.Base(path), func(t *testing.T) {
					t.Parallel()
					runExamples(t, lines)
				})
			}
		}
	}
	if total < 30 {
		t.Errorf("only %d examples were found", total)
	}
}

func runExamples(t *testing.T, lines []string) {
	old, fresh, kodo, upyun := testenv.Lab(t), testenv.Lab(t, "photos", "gone"), testenv.Kodo(t), testenv.Upyun(t)
	photos := s3lab.Fill{Bucket: "photos", N: 20, Size: 10, Keys: []string{"2024/a.jpg", "2024/b.jpg"}}
	for _, fill := range []func(s3lab.Fill) error{old.Fill, kodo.Fill, upyun.Fill} {
		if err := fill(photos); err != nil {
			t.Fatal(err)
		}
	}
	// Pages give a nameless location for whichever provider they are about.
	env := slices.Concat(old.Env("old"), fresh.Env("new"), kodo.Env("kodo"), upyun.Env("upyun"), []string{"OBJPIPE_EVENT_TOKEN=0123456789abcdef0123456789abcdef"})
	here := strings.NewReplacer("kodo://old@", "kodo://kodo@", "kodo://", "kodo://kodo@", "upyun://", "upyun://upyun@", "/srv/photos", "docs", "/backup/", "")
	testenv.Sh(t, env, "mkdir docs gone && echo text >docs/page").Want(t, 0)

	buckets := "s3://old@photos s3://new@photos"
	if strings.Contains(lines[0], "--sources") {
		buckets = "s3://old@photos"
	}
	testenv.Sh(t, env, "echo "+buckets+" >buckets.txt").Want(t, 0)
	if first := here.Replace(lines[0]); strings.HasPrefix(first, "errsink") || strings.Contains(first, "cmpobj") {
		source := "s3://old@photos"
		if strings.Contains(first, "kodo://") {
			source = "kodo://kodo@photos"
		}
		testenv.Sh(t, env, "lsobj --state m.db "+source+" | cpobj s3://new@photos | errsink m.db").Want(t, 0)
	}

	for _, line := range lines {
		t.Log(line)
		if strings.Contains(line, "| jq ") {
			testenv.Need(t, "jq")
		}
		switch line = here.Replace(line); {
		case listenOn.MatchString(line):
			addr := testenv.FreeAddr(t)
			server := testenv.Start(t, env, listenOn.ReplaceAllString(line, "--listen "+addr))
			server.WaitListening(addr)
			server.SignalTool(strings.Fields(line)[0], syscall.SIGTERM)
			server.Wait().Want(t, 0)
		case strings.HasPrefix(line, "errsink errors"):
			testenv.Sh(t, env, `{ `+strings.Replace(line, " |", `; echo '{"key":"2024/a.jpg"}'; } |`, 1)).Want(t, 0) // there are none to retry
		default:
			testenv.Sh(t, env, "set -o pipefail; "+line).Want(t, 0)
		}
	}
}

var (
	link       = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlugs = regexp.MustCompile(`[^\w\- ]`)
)

func TestTheLinksInTheDocsLeadSomewhere(t *testing.T) {
	all := pages(t)
	for path, text := range all {
		for _, m := range link.FindAllStringSubmatch(text, -1) {
			target := path
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(path), m[1])
			}
			_, err := os.Stat(target)
			if err != nil || m[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(all[target], -1), func(h []string) bool {
				return strings.ReplaceAll(notInSlugs.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == m[2]
			}) {
				t.Errorf("%s: dead link %s", path, m[0])
			}
		}
	}
}
