package queue

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

func TestVersion1(t *testing.T) {
	type message struct {
		Header nats.Header
		Body   string
	}
	var sample struct {
		Run    run
		Batch  message
		Result []message
	}
	text, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text, &sample); err != nil {
		t.Fatal(err)
	}
	if sample.Run.Phase != phaseOpen || sample.Run.Lease != 30*time.Second || checkVersion(sample.Batch.Header) != nil {
		t.Fatalf("%+v", sample)
	}
	if tag := tagOf(&stream.Mark{Range: &store.Range{Upto: "b"}}); tag != sample.Batch.Header.Get(headerTag) {
		t.Errorf("the tag is now %s", tag)
	}
	failed, err := condemn(sample.Run, batch{number: 1, text: []byte(sample.Batch.Body)})
	if err != nil || failed.tally.Failed != 1 || !strings.Contains(string(failed.rest), `"upto":"b","n":1,"listed":1`) {
		t.Errorf("%+v, %v", failed, err)
	}

	var out strings.Builder
	results := newCollector(&out)
	defer results.close()
	// A tail with no head, a part stored twice, and the whole result again.
	for _, i := range []int{1, 0, 0, 1, 1, 0, 1} {
		if _, err := results.add(sample.Result[i].Header, []byte(sample.Result[i].Body)); err != nil {
			t.Fatal(err)
		}
	}
	if out.String() != sample.Result[0].Body+sample.Result[1].Body {
		t.Errorf("printed %q", &out)
	}
	if err := checkVersion(nats.Header{headerVersion: {"2"}}); store.ClassOf(err) != store.Config {
		t.Errorf("a later version: %v", err)
	}
}

func TestAppetite(t *testing.T) {
	const page = store.PageSize
	zero := time.Now()
	at := func(ms int) time.Time { return zero.Add(time.Duration(ms) * time.Millisecond) }
	holdingTwo := func() *appetite {
		a := newAppetite()
		a.begin(1, page, zero)
		a.begin(2, page, zero)
		return a
	}
	expect := func(what string, got, want int) {
		t.Helper()
		if got != want {
			t.Errorf("%s: wants %d batches, not %d", what, got, want)
		}
	}
	expect("at first", newAppetite().want(page, zero), 2)

	a := holdingTwo()
	expect("holding two", a.want(page, at(1000)), 0)
	a.finish(1, at(50))
	expect("when batches are quick", a.want(page, at(50)), 19)

	a = holdingTwo()
	a.finish(1, at(20_000))
	expect("when batches are slow", a.want(page, at(20_000)), 1)

	a = holdingTwo()
	expect("when both are stuck", a.want(page, at(31_000)), 1)
	a.begin(3, page, at(31_000))
	expect("when the third is stuck too", a.want(page, at(62_000)), 0)
	a.finish(3, at(32_000))
	expect("when the third shows the child idle", a.want(page, at(32_000)), 2)
}

func TestAnEndlessBatchIsSentAheadAndNeverFinishes(t *testing.T) {
	const n = maxLines + 2*stream.MaxBatch
	in := stream.NewReader(strings.NewReader(`{"type":"start","v":1}` + "\n" + strings.Repeat(`{"key":"k"}`+"\n", n) +
		fmt.Sprintf(`{"type":"mark","after":"","n":%d}`, n) + "\n" + `{"type":"end"}`))
	if _, err := in.Start(); err != nil {
		t.Fatal(err)
	}
	input, lines := readInput(t.Context(), in, true), 0
	var last batch
	for last = range input.batches {
		lines += last.lines
	}
	if input.err != nil || lines != n || last.number != 2 || !strings.Contains(string(last.text), `"short":true`) {
		t.Fatalf("%d lines in %d batches, %v", lines, last.number, input.err)
	}
}

func FuzzParseAddress(f *testing.F) {
	for _, seed := range []string{"nats://q/photos", "tls://a:1,[::1]:2/x-y_z", "nats://u:p@q/x", "nats://q?x/y", "nats://,/x", "nats://q/a.>"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		addr, err := ParseAddress(text)
		if err == nil && (len(addr.Servers) == 0 || strings.ContainsAny(addr.Name, ".*> \n") || strings.ContainsAny(strings.Join(addr.Servers, ""), "@?# ")) {
			t.Fatalf("%q gave %+v", text, addr)
		}
	})
}
