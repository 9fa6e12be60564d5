package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"objpipe/internal/fake/s3lab"
)

func allRows(scale float64) []row {
	n := func(objects int) int { return max(1, int(float64(objects)*scale)) }
	return slices.Concat(listRows(n), copyRows(n), recheckRows(n), serviceRows(n), otherRows(n))
}

func count(w load) string { return humanize.Comma(int64(w.n)) }

func listRows(n func(int) int) []row {
	const s5cmd = "s5cmd --json ls 's3://src/*'"
	near := load{n: n(500_000)}
	rows := []row{{
		name: "list " + count(near), prepare: near.prepare, target: 10, unit: "keys/s",
		contenders: []contender{
			listing(near, "lsobj s3://a@src", `{"key"`).as(ours),
			listing(near, "rclone lsjson -R --fast-list --files-only --no-mimetype --use-server-modtime a:src", `"Path"`).as("rclone"),
			listing(near, s5cmd, `"key"`).as("s5cmd"),
		},
	}}
	// The peers list one page after another, which takes minutes whatever the shape.
	flat := load{n: n(1_000_000), far: true}
	onFlatKeys := listing(flat, s5cmd, `"key"`)
	onFlatKeys.reset = func(l *lab) error { return flat.fill(l, "a") }
	for _, shape := range s3lab.Shapes() {
		w := flat
		w.shape = shape
		own := listing(w, "lsobj s3://a@src", `{"key"`)
		own.reset = func(l *lab) error { return w.fill(l, "a") }
		peer := onFlatKeys.as("s5cmd")
		peer.shared = "far listing"
		rows = append(rows, row{
			name: "list " + count(w) + " far, " + shape, prepare: load{far: true}.prepare, target: 25, unit: "keys/s",
			contenders: []contender{own.as(ours), peer},
		})
	}
	return rows
}

func copyRows(n func(int) int) []row {
	copyRow := func(name string, j job, target float64, workers int) row {
		tuned := strings.NewReplacer(" 64 ", fmt.Sprintf(" %d ", workers))
		r := row{name: name, prepare: j.prepare, target: target, unit: "objects/s", contenders: []contender{
			j.with(fmt.Sprintf("%s -j %d", ourCopy, workers)).as(ours),
			j.with(tuned.Replace(rcloneCopy) + "a:src b:dst").as("rclone"),
			j.with(tuned.Replace(mcMirror) + "a/src b/dst").as("mc"),
		}}
		if j.inBytes {
			r.unit = "MB/s"
		}
		return r
	}
	small := load{n: n(30_000), size: 4096}
	far := small
	far.far = true
	mixed, large := copying(load{n: n(10_000), size: 148_000, mixed: true}), copying(load{n: n(4), size: 512 << 20})
	mixed.inBytes, large.inBytes = true, true

	fromKodo := job{load: small, script: "lsobj kodo://kodo@src | cpobj s3://b@dst", reset: emptyDestination, counted: "kodo"}
	queued := copying(small)
	nats := freeAddr()
	queued.script = "lsobj s3://a@src | mqobj send nats://" + nats + "/bench"
	throughQueue := queued.as(ours)
	throughQueue.needs = []string{"nats-server"}
	return []row{
		copyRow("copy "+count(small)+" x 4 KiB", copying(small), 3, 64),
		copyRow("copy "+count(far)+" x 4 KiB far, 256 at once", copying(far), 3, 256),
		copyRow("copy "+count(mixed.load)+" of mean 148 KB", mixed, 2, 64),
		copyRow("copy "+count(large.load)+" x 512 MiB", large, 1.1, 64),
		{
			name: "copy " + count(small) + " x 4 KiB from Kodo", target: 0.8, unit: "objects/s",
			prepare: func(l *lab) error { return errors.Join(small.prepare(l), small.fill(l, "kodo")) },
			contenders: []contender{
				fromKodo.checkedBy("lsobj kodo://kodo@src | cmpobj --content --headers s3://b@dst").as(ours),
				copying(small).as(ours + " from S3"),
			},
		},
		{
			name: "copy " + count(small) + " x 4 KiB through mqobj", target: 0.85, unit: "objects/s",
			prepare: func(l *lab) error {
				_, err := l.serve(nats, "exec nats-server -js -sd nats -a "+strings.Replace(nats, ":", " -p ", 1))
				if err == nil {
					_, err = l.serve(nats, "exec mqobj work nats://"+nats+"/bench -- cpobj s3://a@src s3://b@dst")
				}
				return errors.Join(err, small.prepare(l))
			},
			contenders: []contender{throughQueue, copying(small).as(ours + " in a pipe")},
		},
	}
}

func recheckRows(n func(int) int) (rows []row) {
	for _, far := range []bool{false, true} {
		w, where, target := load{n: n(200_000), size: 4096, far: far}, "", 5.0
		if far {
			where, target = " far", 10
		}
		rows = append(rows, row{
			name: "run again " + count(w) + where, prepare: w.prepareCopied, target: target, unit: "objects/s",
			contenders: []contender{rechecking(w, ourCopy).as(ours), rechecking(w, rcloneCopy+"a:src b:dst").as("rclone")},
		}, row{
			name: "verify " + count(w) + where, prepare: w.prepareCopied, target: target, unit: "objects/s",
			contenders: []contender{
				rechecking(w, "lsobj s3://a@src | cmpobj s3://b@dst").as(ours),
				rechecking(w, "rclone check --fast-list --checkers 64 a:src b:dst").as("rclone"),
			},
		})
	}
	return rows
}

// otherRows have no target. They show what the common variations cost.
func otherRows(n func(int) int) []row {
	w := load{n: n(10_000), size: 4096}
	deep := w
	deep.shape = "date"
	versus := func(name string, prepare func(*lab) error, j job, rclone string) row {
		r := row{name: "other: " + name, prepare: prepare, unit: "objects/s", contenders: []contender{j.as(ours)}}
		if rclone != "" {
			r.contenders = append(r.contenders, j.with(rclone).as("rclone"))
		}
		return r
	}
	verifying := func(flag string) job {
		return job{load: w, script: "lsobj s3://a@src | cmpobj " + flag + " s3://b@dst", check: w.bucketsEqual}
	}
	toDir := job{load: deep, script: "lsobj s3://a@src | cpobj tree", reset: func(l *lab) error { return l.run("rm -rf tree", "sync") }}
	fromDir := copying(deep).with("lsobj tree | cpobj s3://b@dst")
	toCubeFS := job{
		load: deep, script: "lsobj s3://a@src | cpobj s3://cubefs@dst", counted: "cubefs",
		reset: func(l *lab) error { return l.verb("cubefs", "fill?bucket=dst", nil) },
	}
	const verifyCubeFS = "lsobj s3://a@src | cmpobj s3://cubefs@dst"
	cubeFSAgain := job{load: deep, script: verifyCubeFS, counted: "cubefs"}
	fromUpyun := job{load: deep, script: "lsobj upyun://upyun@src | cpobj s3://b@dst", reset: emptyDestination, counted: "upyun"}
	sparse := job{load: load{n: w.n / 5}, script: "cpobj --keys s3://a@src s3://b@dst <keys", reset: emptyDestination}
	skewed := copying(load{n: n(2000), size: 4096})
	skewed.inBytes = true
	one, fifty := load{n: 1, size: 4096}, load{n: 50}

	mix := versus("tiny and huge objects mixed", func(l *lab) error {
		return errors.Join(skewed.prepare(l), l.run("mkdir huge", "truncate -s 200M huge/1 huge/7 huge/c", "lsobj huge | cpobj s3://a@src"))
	}, skewed.checkedBy("rclone check --download a:src b:dst"), rcloneCopy+"a:src b:dst")
	mix.unit = "MB/s"
	return []row{
		versus("HTTPS", func(l *lab) error { return errors.Join(useTLS(l), w.prepare(l)) }, copying(w), rcloneCopy+"a:src b:dst"),
		minioRow(w),
		versus("to a directory", deep.prepare, toDir.checkedBy("rclone check a:src tree"), rcloneCopy+"a:src tree"),
		versus("from a directory", func(l *lab) error {
			return errors.Join(deep.prepare(l), l.run(toDir.script))
		}, fromDir.checkedBy("rclone check a:src b:dst"), rcloneCopy+"tree b:dst"),
		versus("from Upyun", func(l *lab) error { return deep.fill(l, "upyun") },
			fromUpyun.checkedBy("lsobj upyun://upyun@src | cmpobj --content s3://b@dst"), ""),
		versus("to CubeFS", deep.prepare, toCubeFS.checkedBy(verifyCubeFS+" --content --headers"), ""),
		versus("verify on CubeFS", func(l *lab) error {
			return errors.Join(deep.prepare(l), toCubeFS.reset(l), l.run(toCubeFS.script))
		}, cubeFSAgain.checkedBy(verifyCubeFS+" --content"), ""),
		versus("verify --headers", w.prepareCopied, verifying("--headers"), ""),
		versus("verify --content", w.prepareCopied, verifying("--content"), "rclone check --download --fast-list --checkers 64 a:src b:dst"),
		versus("one key in 100, from --keys", func(l *lab) error {
			return errors.Join(load{n: 100 * sparse.n, size: 4096}.prepare(l), l.run("lsobj --format keys s3://a@src | awk 'NR%100==0' >keys"))
		}, sparse.checkedBy("cmpobj --keys --content s3://a@src s3://b@dst <keys"), rcloneCopy+"--files-from-raw keys --no-traverse a:src b:dst"),
		mix,
		versus("a job of one object", one.prepare, copying(one), rcloneCopy+"a:src b:dst"),
		versus("list 50 keys, far", load{n: fifty.n, far: true}.prepare, listing(fifty, "lsobj s3://a@src", `{"key"`), ""),
		versus("with a ledger", load{n: n(200_000), size: 64}.prepareCopied,
			rechecking(load{n: n(200_000)}, "lsobj --state m.db s3://a@src | cpobj s3://b@dst | errsink m.db"), ""),
	}
}

// useTLS moves the remotes a and b to a fake that serves HTTPS.
func useTLS(l *lab) error {
	a, b := freeAddr(), freeAddr()
	l.define("a", "https://"+a)
	l.define("b", "https://"+b)
	l.env = append(l.env, "SSL_CERT_FILE="+filepath.Join(l.dir, "cert.pem"))
	_, err := l.serve(b, "exec fakes -tls cert.pem s3="+a+","+b)
	return err
}

func minioRow(w load) row {
	j := job{load: w, script: "lsobj s3://m1@src | cpobj s3://m2@dst", reset: func(l *lab) error {
		return l.run("mc rb --force m2/dst", "mc mb m2/dst")
	}}.checkedBy("rclone check m1:src m2:dst")
	own := j.as(ours)
	own.needs = []string{"minio", "mc", "rclone"}
	return row{
		name: "other: MinIO to MinIO", unit: "objects/s",
		contenders: []contender{own, j.with(rcloneCopy + "m1:src m2:dst").as("rclone"), j.with(mcMirror + "m1/src m2/dst").as("mc")},
		prepare: func(l *lab) error {
			l.env = append(l.env, "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
				"MINIO_ROOT_USER="+accessKey, "MINIO_ROOT_PASSWORD="+secretKey)
			for _, name := range []string{"m1", "m2"} {
				addr := freeAddr()
				l.define(name, "http://"+addr)
				if _, err := l.serve(addr, "exec minio server --certs-dir certs --address "+addr+" "+name); err != nil {
					return err
				}
			}
			return errors.Join(w.prepare(l), l.run("mc ready m1", "mc ready m2", "mc mb m1/src m2/dst", "lsobj s3://a@src | cpobj s3://m1@src"))
		},
	}
}
