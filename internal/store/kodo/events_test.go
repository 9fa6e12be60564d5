package kodo_test

import (
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	fake "objpipe/internal/fake/kodo"
	"objpipe/internal/fake/weather"
	"objpipe/internal/store"
	"objpipe/internal/store/kodo"
	"objpipe/internal/testenv"
)

func openRules(t *testing.T) *kodo.Rules {
	t.Helper()
	rules, err := kodo.OpenRules(location, store.Options{})
	wantError(t, err, "", "")
	return rules
}

func TestRules(t *testing.T) {
	for _, spec := range []bool{false, true} {
		server := start(t)
		server.SetModes(fake.Modes{SpecRules: spec})
		// A change may be made although its reply is lost.
		server.SetWeather(weather.Conditions{FaultRate: 0.4, Seed: 3, Faults: []weather.Fault{weather.Cut}})
		server.AddRule(bucket, fake.Rule{Name: "other"})
		rules, ctx := openRules(t), t.Context()

		for _, prefix := range []string{"商家/", ""} {
			want := kodo.Rule{Name: "objpipe", Prefix: prefix, CallbackURLs: []string{"http://127.0.0.1/a?b=c&d"}, AccessKey: server.AccessKey}
			wantError(t, rules.Put(ctx, want), "", "")
			got, err := rules.Get(ctx, want.Name)
			if want.Events = got.Events; err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, %v", got, err)
			}
			if !slices.Contains(got.Events, "move") || slices.Contains(got.Events, "append") == spec {
				t.Errorf("events are %v", got.Events)
			}
		}
		wantError(t, rules.Delete(ctx, "objpipe"), "", "")
		wantError(t, rules.Delete(ctx, "objpipe"), store.NotFound, "objpipe")
		wantError(t, rules.Put(ctx, kodo.Rule{Name: "a-b"}), store.Config, "a-b")
		if left := server.Rules(bucket); len(left) != 1 || left[0].Name != "other" {
			t.Errorf("left %+v", left)
		}
	}
}

func TestARefusedRuleDoesNotShowItsURL(t *testing.T) {
	const callback = "http://127.0.0.1/?token=hush"
	start(t).SetHook(func(_ string, w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPost {
			http.Error(w, `{"error":"invalid url `+callback+`"}`, http.StatusBadRequest)
		}
		return r.Method == http.MethodPost
	})
	wantError(t, openRules(t).Put(t.Context(), kodo.Rule{Name: "a", CallbackURLs: []string{callback}}), store.Rejected, "invalid url")
}

func TestVerifyCallback(t *testing.T) {
	for _, qbox := range []bool{false, true} {
		server := start(t)
		server.SetModes(fake.Modes{Delivery: fake.Delivery{QBox: qbox}})
		keys, _ := kodo.CredentialsOf(location)
		received := make(chan string, 1)
		url := testenv.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if covered, err := kodo.VerifyCallback(r, body, keys); err != nil || covered == qbox {
				t.Errorf("QBox=%t: covered=%t, %v", qbox, covered, err)
			}
			if _, err := kodo.VerifyCallback(r, []byte("other"), keys); (err == nil) != qbox {
				t.Errorf("QBox=%t: another body gave %v", qbox, err)
			}
			if _, err := kodo.VerifyCallback(r, body, kodo.Credentials{AccessKey: keys.AccessKey, SecretKey: "other"}); err == nil {
				t.Error("another secret passes")
			}
			r.Header.Del("Authorization")
			if _, err := kodo.VerifyCallback(r, body, keys); err == nil {
				t.Error("no signature passes")
			}
			received <- string(body)
		}))
		rule := kodo.Rule{Name: "a", CallbackURLs: []string{url + "/a%20b?c=d"}, AccessKey: keys.AccessKey}
		wantError(t, openRules(t).Put(t.Context(), rule), "", "")
		server.Put(bucket, "some-key", nil)
		if body := <-received; !strings.Contains(body, `\"key\":\"some-key\"`) {
			t.Errorf("got %s", body)
		}
	}
}
