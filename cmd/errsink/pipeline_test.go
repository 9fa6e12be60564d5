package main

import (
	"testing"

	"objpipe/internal/status"
)

func TestCopyRetryVerifyRepair(t *testing.T) {
	for _, name := range []string{"old/a", "old/b", "old/dir/c"} {
		write(t, name, name)
	}
	write(t, "new/b", "someone else's")
	const copyAll = "lsobj --state m.db old | cpobj new | errsink m.db"
	const verify = "lsobj --state m.db --job verify old | cmpobj new | errsink m.db"
	const retry = "errsink errors m.db | cpobj old new | errsink m.db"
	const noErrors = ` && test -z "$(errsink errors m.db)"`

	sh(t, 0, "lsobj --state m.db old | errsink m.db", "listing: ")
	sh(t, 0, "lsobj --state m.db old | grep -v dir/c | grep -v '\"b\"' | cpobj new | errsink m.db", "filter")
	sh(t, 1, copyAll, "1 failed")
	sh(t, 3, "mkdir other; lsobj --state m.db old | cpobj other | errsink m.db", "--job")
	sh(t, 1, retry)
	sh(t, 0, "errsink status m.db", "1 conflict (1 stored)")
	sh(t, 0, "rm new/b; "+retry+noErrors)
	sh(t, 0, copyAll, "pass 1 is complete")

	sh(t, 1, "rm new/a; "+verify, "1 differ")
	sh(t, 0, "errsink errors --class missing m.db", `"key":"a"`, `"diff":"missing"`)
	sh(t, 0, "errsink status m.db", "0 of 1 ready")
	sh(t, 0, retry+noErrors)
	sh(t, 0, verify+" && diff -r old new")
	r := statusOf(t)
	for _, j := range r.Jobs {
		if j.Kind != status.Keys && (j.Objects != 3 || !j.Complete) {
			t.Errorf("got %+v", j)
		}
	}
	if len(r.Buckets) != 1 || !r.Buckets[0].Ready {
		t.Errorf("got %+v", r.Buckets[0])
	}
}
