package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"objpipe/internal/testenv"
)

// standInSSH runs the command here. Host "down" cannot be reached, and a command
// that holds the text in the file "doomed" is cut short.
const standInSSH = `#!/bin/bash
host=${*: -2:1} command=${*: -1}
[[ $host != down ]] || exit 255
echo "$host" >>calls
[[ -s doomed && $command == *"$(<doomed)"* ]] && exit 3
exec sh -c "$command"
`

func TestShard(t *testing.T) {
	testenv.Need(t, "flock", "xargs", "sha256sum")
	if err := os.WriteFile(filepath.Join(testenv.Dir(t), "ssh"), []byte(standInSSH), 0o700); err != nil {
		t.Fatal(err)
	}
	env := []string{"SHARD=" + filepath.Join(testenv.Root(t), "scripts", "shard"), "SRC=it's $(a) & b"}
	testenv.Sh(t, env, `mkdir "$SRC"; cd "$SRC"; touch {10..29} x.tmp`).Want(t, 0)
	shard := func(before, args string, code, calls int) testenv.Result {
		t.Helper()
		r := testenv.Sh(t, env, `: >calls; `+before+`; PATH=$PWD:$PATH "$SHARD" `+args).Want(t, code)
		if got := testenv.Sh(t, nil, "cat calls").Lines(); len(got) != calls {
			t.Fatalf("%s reached %q, want %d calls: %v", args, got, calls, r)
		}
		return r
	}
	const args = `-n 4 -H one,down -H two -l --exclude='*.tmp' -l --format=keys "$SRC" cat`
	want := testenv.Sh(t, nil, "seq 10 29").Lines()

	first := shard(`lsobj --split 4 "$SRC" | sed -n 2p >doomed`, args, 3, 4)
	rest := shard(`rm doomed; sed -i 's/$/\r/' shards`, args, 0, 1)
	if got := slices.Sorted(slices.Values(append(first.Lines(), rest.Lines()...))); !slices.Equal(got, want) {
		t.Errorf("the shards held %q", got)
	}
	wantText(t, shard(":", args, 0, 4).Stderr, "new pass")
	shard(":", `-H one "$SRC" sh -c 'cat; exit 1'`, 1, 4)
	shard(":", `-H one absent cat`, 3, 4)
	shard(":", `-H down "$SRC" cat`, 3, 0)
	shard(":", `-t other -H one absent cat`, 3, 0)
	shard(":", strings.Replace(args, "-n 4", "-n 5", 1), 2, 0)
	wantText(t, shard("sed -i 2d shards", args, 2, 0).Stderr, "not the whole output")
}
