package main

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
	"objpipe/internal/testenv"
)

// BenchmarkList reports the CPU time that the binary spends on a key.
func BenchmarkList(b *testing.B) {
	const keys = 500_000
	lab := testenv.Lab(b, "src")
	if err := lab.Fill(s3lab.Fill{Bucket: "src", N: keys}); err != nil {
		b.Fatal(err)
	}
	bin := filepath.Join(testenv.Bin(b), "lsobj")
	for name, latency := range map[string]time.Duration{"near": 0, "far": 100 * time.Millisecond} {
		b.Run(name, func(b *testing.B) {
			lab.SetWeather(weather.Conditions{ListLatency: latency})
			var cpu time.Duration
			for b.Loop() {
				cmd := exec.Command(bin, "s3://lab@src")
				cmd.Env = append(testenv.Environ(b), lab.Env("lab")...)
				if err := cmd.Run(); err != nil {
					b.Fatal(err)
				}
				cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			}
			b.ReportMetric(float64(cpu)/float64(b.N*keys), "cpu-ns/key")
		})
	}
}
