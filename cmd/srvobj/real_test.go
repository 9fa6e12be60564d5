package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"objpipe/internal/testenv"
)

// The clients are real, and so is the destination, which holds the even keys.
func TestRealClientsAndAHalfFilledMinIO(t *testing.T) {
	testenv.Need(t, "minio", "mc", "curl")
	t.Parallel()
	src, dst := testenv.MinIO(t), testenv.MinIO(t, "MINIO_DOMAIN=s3.test")
	src.MakeBucket("src")
	dst.MakeBucket("dst")
	meta := http.Header{"X-Amz-Meta-Owner": {"ann"}}
	for _, folder := range []string{"aws", "rclone", "signed", "public", "private", "host"} {
		for i := range 6 {
			key := fmt.Sprintf("%s/图 a+b %d", folder, i)
			src.Put("src", key, []byte(key), meta)
			if i%2 == 0 {
				dst.Put("dst", key, []byte(key), meta)
			}
		}
	}
	src.Put("src", "big", []byte(strings.Repeat("0123456789", 2<<20)), nil)
	policy := `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":"*","Action":"s3:GetObject","Resource":"arn:aws:s3:::dst/public/*"}]}`
	if reply := dst.Do(t, "PUT", "/dst?policy", nil, []byte(policy)); reply.Status != 204 {
		t.Fatalf("setting the policy: %s", reply.Body)
	}
	p := startProxy(t, src.Endpoint, dst.Endpoint, "--domain s3.test "+usualPair)
	env := []string{
		"PROXY=" + p.URL, "ADDR=" + p.addr, "AWS_ENDPOINT_URL=" + p.URL, "AWS_DEFAULT_REGION=us-east-1",
		"AWS_ACCESS_KEY_ID=" + p.AccessKey, "AWS_SECRET_ACCESS_KEY=" + p.SecretKey, "MC_UPDATE=off",
		fmt.Sprintf("MC_HOST_p=http://%s:%s@%s", p.AccessKey, p.SecretKey, p.addr),
		"RCLONE_CONFIG_P_TYPE=s3", "RCLONE_CONFIG_P_PROVIDER=Minio", "RCLONE_CONFIG_P_ENV_AUTH=true", "RCLONE_CONFIG_P_ENDPOINT=" + p.URL,
	}
	run := func(t *testing.T, script, want string) {
		t.Helper()
		result := testenv.Sh(t, env, "set -e -o pipefail\n"+script).Want(t, 0)
		if got := strings.Join(strings.Fields(result.Stdout), " "); got != want {
			t.Errorf("got %q, want %q\n%s", got, want, result.Stderr)
		}
	}

	t.Run("aws", func(t *testing.T) {
		p := p.in(t)
		testenv.Need(t, "aws")
		run(t, `aws s3api get-object --bucket dst --key 'aws/图 a+b 1' one --query Metadata.owner --output text; cat one; echo
			aws s3 cp --quiet s3://dst/big big; wc -c <big
			aws s3 cp --quiet big s3://dst/aws/up
			aws s3api delete-objects --bucket dst --delete '{"Objects":[{"Key":"aws/图 a+b 2"},{"Key":"aws/图 a+b 3"}],"Quiet":true}'
			curl -fsS "$(aws s3 presign 's3://dst/aws/图 a+b 5')"`, "ann aws/图 a+b 1 20971520 aws/图 a+b 5")
		p.wantContent("/dst/aws/up", strings.Repeat("0123456789", 2<<20))
		p.want(404, "GET", testenv.Path("dst", "aws/图 a+b 2"), "")
		p.want(404, "GET", testenv.Path("dst", "aws/图 a+b 3"), "")
	})
	t.Run("rclone", func(t *testing.T) {
		p := p.in(t)
		testenv.Need(t, "rclone")
		run(t, `rclone cat 'p:dst/rclone/图 a+b 1'; echo
			rclone moveto 'p:dst/rclone/图 a+b 3' p:dst/rclone/moved
			echo new | rclone rcat p:dst/rclone/new; rclone cat p:dst/rclone/new`, "rclone/图 a+b 1 new")
		p.wantContent("/dst/rclone/moved", "rclone/图 a+b 3")
		p.want(404, "GET", testenv.Path("dst", "rclone/图 a+b 3"), "")
	})
	t.Run("mc and presigned", func(t *testing.T) {
		p := p.in(t)
		run(t, `head -c 300000 /dev/zero >zeros; mc -q cp zeros p/dst/signed/chunks >/dev/null; mc cat p/dst/signed/chunks | wc -c
			url=$(mc share download 'p/dst/signed/图 a+b 1' | sed -n 's/^Share: //p')
			curl -sS -o /dev/null -w '%{http_code} ' "${url/b%201/b%203}"
			curl -fsS "$url"
			form=$(mc share upload p/dst/signed/form | sed -n 's/^Share: //p'); eval "${form/<FILE>/zeros} -fsS"`, "300000 403 signed/图 a+b 1")
		p.wantContent("/dst/signed/form", strings.Repeat("\x00", 300000))
		if dst.Do(t, "HEAD", testenv.Path("dst", "signed/图 a+b 3"), nil, nil).Status != 404 {
			t.Error("a bad signature cost a fill")
		}
	})
	t.Run("anonymous", func(t *testing.T) {
		run(t, `curl -fsS $PROXY/dst/public/%E5%9B%BE%20a%2Bb%200; echo
			curl -fsS -r 0-5 $PROXY/dst/public/%E5%9B%BE%20a%2Bb%201; echo
			curl -fsS -H 'Host: dst.s3.test' $PROXY/public/%E5%9B%BE%20a%2Bb%203; echo
			curl -sS -o /dev/null -w '%{http_code} ' $PROXY/dst/private/%E5%9B%BE%20a%2Bb%201
			curl -sS -o /dev/null -w '%{http_code} ' -X DELETE $PROXY/dst/public/%E5%9B%BE%20a%2Bb%205
			curl -fsS $PROXY/dst/public/%E5%9B%BE%20a%2Bb%205`, "public/图 a+b 0 public public/图 a+b 3 403 403 public/图 a+b 5")
	})
	t.Run("refused", func(t *testing.T) {
		p := p.in(t)
		run(t, `mc admin user add p writer writersecret >/dev/null; mc admin policy attach p writeonly --user writer >/dev/null`, "")
		key := testenv.Path("dst", "private/图 a+b 3")
		forger, writer := *p, *p
		forger.SecretKey, writer.AccessKey, writer.SecretKey = "wrong", "writer", "writersecret"
		forger.want(403, "GET", key, "")
		forger.want(403, "HEAD", key, "")
		if dst.Do(t, "HEAD", key, nil, nil).Status != 404 {
			t.Error("a wrong secret cost a fill")
		}
		writer.want(200, "PUT", "/dst/private/written", "new")
		writer.want(403, "GET", key, "")
		writer.want(403, "GET", key, "")
		writer.want(403, "PUT", "/dst/private/stolen", "", "X-Amz-Copy-Source", key)
		writer.deleteAll(200, true, "private/图 a+b 5")
		p.wantContent(testenv.Path("dst", "private/图 a+b 5"), "private/图 a+b 5")
	})
	t.Run("aliases, conditions and part copies", func(t *testing.T) {
		p := p.in(t)
		p.want(204, "DELETE", testenv.Path("dst", "/host/图 a+b 1"), "")
		p.want(404, "GET", testenv.Path("dst", "host/图 a+b 1"), "")
		p.want(412, "PUT", testenv.Path("dst", "host/图 a+b 3"), "new", "If-None-Match", "*")
		upload := p.beginUpload("/dst/host/assembled")
		p.want(200, "PUT", upload+"&partNumber=1", "", "X-Amz-Copy-Source", testenv.Path("dst", "host/图 a+b 5"))
	})
	if result := p.stop(); strings.Contains(result.Stdout+result.Stderr, "Signature") || strings.Contains(result.Stdout, `"class"`) {
		t.Errorf("a signature or a failure was printed: %s", result)
	}
}

// in returns the proxy for use in a subtest.
func (p proxy) in(t *testing.T) *proxy {
	p.t = t
	return &p
}
