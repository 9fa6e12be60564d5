package s3

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
	"objpipe/internal/store"
	"objpipe/internal/testenv"
)

func file(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestWaysToConfigure(t *testing.T) {
	f := testenv.Lab(t, bucket)
	f.Authorize(s3lab.Credential{AccessKey: "id", SecretKey: "secret", Token: "token"})
	profile := "endpoint_url = " + f.URL + "\r\naws_access_key_id = id\r\naws_secret_access_key = secret\r\naws_session_token = token\r\n"
	files := "AWS_CONFIG_FILE=" + file(t, "[profile old]\r\n"+profile+"[default]\r\n"+profile)
	decoy := testenv.Lab(t)
	for title, c := range map[string]struct {
		name string
		env  []string
	}{
		"named":           {"my-old", []string{"OBJPIPE_MY_OLD_ENDPOINT=" + f.URL + "/\r", "OBJPIPE_MY_OLD_ACCESS_KEY=id", "OBJPIPE_MY_OLD_SECRET_KEY=secret", "OBJPIPE_MY_OLD_SESSION_TOKEN=token"}},
		"AWS variables":   {"", []string{"AWS_ENDPOINT_URL=" + f.URL, "AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=secret", "AWS_SESSION_TOKEN=token"}},
		"ours first":      {"", []string{files, "OBJPIPE_ENDPOINT=" + f.URL, "AWS_ENDPOINT_URL=" + decoy.URL}},
		"default profile": {"", []string{files}},
		"named profile":   {"old", []string{files, "AWS_ENDPOINT_URL=" + decoy.URL, "AWS_ACCESS_KEY_ID=other", "AWS_SECRET_ACCESS_KEY=other"}},
	} {
		t.Run(title, func(t *testing.T) {
			isolate(t, c.env...)
			s, err := Open(t.Context(), location(c.name), store.Options{Attempts: 1})
			must(t, err)
			must(t, put(t, s, store.Write{Key: title}, "x"))
			wantBody(t, f.Server, title, "x")
		})
	}
}

func TestBadSettingsNameTheWayOut(t *testing.T) {
	defaults := []string{"AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=hush", "AWS_REGION=eu-west-1"}
	keys := []string{"OBJPIPE_X_ACCESS_KEY=id", "OBJPIPE_X_SECRET_KEY=hush"}
	const endpoint = "OBJPIPE_X_ENDPOINT=http://127.0.0.1"
	for _, c := range []struct {
		mention string
		env     []string
	}{
		{"OBJPIPE_X_ACCESS_KEY", defaults},
		{"OBJPIPE_X_ACCESS_KEY", append(defaults, endpoint)},
		{"has no credentials", append(defaults, "AWS_CONFIG_FILE="+file(t, "[profile x]\nregion = us-east-1\n"))},
		{"no credentials", []string{"AWS_CONFIG_FILE=" + file(t, "[profile x]\ncredential_process = echo hush\n")}},
		{"OBJPIPE_X_SECRET_KEY", []string{keys[0], endpoint}},
		{"OBJPIPE_X_ENDPOINT", append(defaults, keys...)},
		{"OBJPIPE_X_ENDPOINT", append(keys, "OBJPIPE_X_ENDPOINT=http://id:hush@127.0.0.1")},
		{"OBJPIPE_X_ENDPOINT", append(keys, "OBJPIPE_X_ENDPOINT=s3://photos")},
		{"cubefs", append(keys, endpoint, "OBJPIPE_X_DIALECT=cube")},
		{"path or host", append(keys, endpoint, "OBJPIPE_X_ADDRESSING=dns")},
		{"OBJPIPE_X_REGION", append(keys, endpoint, "OBJPIPE_X_REGION=a/b")},
	} {
		isolate(t, c.env...)
		_, err := loadSettings(t.Context(), location("x"))
		wantError(t, err, store.Config, c.mention)
		want(t, "shows the secret", strings.Contains(err.Error(), "hush"), false)
	}
}

func settingsFor(t *testing.T, url string, more ...string) settings {
	isolate(t, append(testenv.Endpoint{URL: url, AccessKey: "k", SecretKey: "s"}.Env("x"), append([]string{"OBJPIPE_X_REGION="}, more...)...)...)
	set, err := loadSettings(t.Context(), location("x"))
	must(t, err)
	return set
}

// These only read settings; nothing is sent.
func TestEndpointsChooseDialectAndAddressing(t *testing.T) {
	for _, c := range [][3]string{
		{"", "OBJPIPE_X_REGION=cn-north-1", "aws bkt.s3.cn-north-1.amazonaws.com.cn cn-north-1"},
		{"s3.eu-west-1.amazonaws.com", "", "aws bkt.s3.eu-west-1.amazonaws.com eu-west-1"},
		{"s3.amazonaws.com", "OBJPIPE_X_ADDRESSING=path", "aws s3.amazonaws.com/bkt us-east-1"},
		{"minio.elb.amazonaws.com", "", "generic minio.elb.amazonaws.com/bkt us-east-1"},
		{"oss-cn-hangzhou-internal.aliyuncs.com", "", "oss bkt.oss-cn-hangzhou-internal.aliyuncs.com cn-hangzhou"},
		{"cos.ap-beijing.myqcloud.com", "", "cos bkt.cos.ap-beijing.myqcloud.com ap-beijing"},
		{"obs.cn-north-4.myhuaweicloud.com", "", "obs bkt.obs.cn-north-4.myhuaweicloud.com cn-north-4"},
		{"storage.googleapis.com", "", "gcs bkt.storage.googleapis.com us-east-1"},
		{"acct.r2.cloudflarestorage.com", "", "r2 acct.r2.cloudflarestorage.com/bkt us-east-1"},
		{"s3.us-west-004.backblazeb2.com", "", "b2 s3.us-west-004.backblazeb2.com/bkt us-west-004"},
		{"s3.cn-east-1.qiniucs.com", "", "qiniu s3.cn-east-1.qiniucs.com/bkt cn-east-1"},
		{"s3.api.upyun.com", "", "upyun s3.api.upyun.com/bkt us-east-1"},
		{"http://127.0.0.1:9000/gate/", "OBJPIPE_X_DIALECT=OSS", "oss 127.0.0.1:9000/gate/bkt us-east-1"},
	} {
		set := settingsFor(t, c[0], strings.Fields(c[1])...)
		r := set.endpoint.route(bucket, set.region)
		want(t, c[0], fmt.Sprintf("%s %s%s %s", cmp.Or(set.dialect, generic).name, r.host, r.path, r.region), c[2])
	}
}

func TestPlaceIgnoresSpelling(t *testing.T) {
	seen := map[string]bool{}
	for _, spellings := range [][]string{
		{"http://localhost:9000", "http://127.0.0.1:9000/", "HTTP://[::1]:9000"},
		{"http://localhost:9001"},
		{"https://S3.Example:443", "s3.example", "http://s3.example:80"},
		{"s3.amazonaws.com", "s3.eu-west-1.amazonaws.com"},
	} {
		place := settingsFor(t, spellings[0]).endpoint.place(bucket)
		want(t, place+" is taken", seen[place], false)
		seen[place] = true
		for _, spelling := range spellings[1:] {
			want(t, spelling, settingsFor(t, spelling).endpoint.place(bucket), place)
		}
	}
}

func TestOpenAsksOnceAndKnowsTheServer(t *testing.T) {
	f := testenv.Lab(t, bucket)
	for server, name := range map[string]string{
		"": "generic", "AmazonS3": "generic", "MinIO": "minio", "SeaweedFS 30GB 4.18": "seaweedfs", "CubeFS": "cubefs", "Ceph Object Gateway (squid)": "ceph",
	} {
		f.SetServerHeader(server)
		want(t, server, open(t, f.Endpoint, "", store.Options{}).dialect.name, name)
		want(t, "requests", f.Counts().Requests(), 1)
	}
	f.SetServerHeader("")
	f.RemoveBucket(bucket)
	_, err := Open(t.Context(), location("x"), store.Options{})
	wantError(t, err, store.NoBucket)
}

func TestARefusedHeadEndsInTheRightClass(t *testing.T) {
	f := testenv.Lab(t, bucket)
	wrong := f.Endpoint
	wrong.SecretKey = "wrong"
	wantError(t, statError(t, open(t, wrong, "", store.Options{WeakAbsence: true}), "k"), store.Credentials)

	f.SetHook(refusal(http.StatusForbidden, "AccessDenied"))
	s := open(t, f.Endpoint, "", store.Options{})
	wantError(t, statError(t, s, "k"), store.Denied)
	f.SetHook(refusal(http.StatusBadRequest, "ExpiredToken"))
	wantError(t, statError(t, s, "k"), store.Credentials)
}

func TestAWrongClockIsCorrected(t *testing.T) {
	f, s := lab(t, "")
	f.SetWeather(weather.Conditions{ClockOffset: 20 * time.Minute})
	must(t, put(t, s, store.Write{Key: "k"}, "x"))
	want(t, "skew", s.Traits().Skew.Round(time.Minute), 20*time.Minute)
	f.SetWeather(weather.Conditions{ClockOffset: -time.Hour})
	stat(t, s, "k")
	once(f, isOp(s3lab.OpPut), refusal(http.StatusForbidden, "RequestTimeTooSkewed"))
	must(t, put(t, s, store.Write{Key: "k"}, "y"))
}

func TestTheRegionIsLearnt(t *testing.T) {
	for _, tell := range []http.HandlerFunc{
		func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Amz-Bucket-Region", "far")
			w.WriteHeader(http.StatusMovedPermanently)
		},
		func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "<Error><Code>AuthorizationHeaderMalformed</Code><Region>far</Region></Error>", http.StatusBadRequest)
		},
	} {
		f := testenv.Lab(t, bucket)
		f.Put(bucket, "k", nil, nil)
		f.SetHook(func(c *s3lab.Call) bool {
			wrong := !strings.Contains(c.R.Header.Get("Authorization"), "/far/s3/")
			if wrong {
				tell(c.W, c.R)
			}
			return wrong
		})
		stat(t, open(t, f.Endpoint, "", store.Options{}), "k")
	}
}

func TestExpiredCredentialsAreRenewed(t *testing.T) {
	const issued = `{"Version":1,"AccessKeyId":%q,"SecretAccessKey":"s","SessionToken":"t","Expiration":"2999-01-01T00:00:00Z"}`
	f := testenv.Lab(t, bucket)
	old := s3lab.Credential{AccessKey: "old", SecretKey: "s", Token: "t"}
	f.Authorize(old)
	source := file(t, fmt.Sprintf(issued, "old"))
	isolate(t, "OBJPIPE_X_ENDPOINT="+f.URL, "AWS_CONFIG_FILE="+file(t, "[profile x]\ncredential_process = cat "+source+"\n"))
	s, err := Open(t.Context(), location("x"), store.Options{Attempts: 2})
	must(t, err)

	old.Expires = time.Now().Add(-time.Hour)
	f.Authorize(old, s3lab.Credential{AccessKey: "new", SecretKey: "s", Token: "t"})
	must(t, os.WriteFile(source, fmt.Appendf(nil, issued, "new"), 0o600))
	must(t, put(t, s, store.Write{Key: "k"}, "x"))
}
