package upyun

import (
	"io"
	"slices"
	"testing"
	"time"

	fake "objpipe/internal/fake/upyun"
	"objpipe/internal/fake/weather"
)

var operator = Credentials{"operator123", "password123"}

// The provider and the fake must each meet the vectors; the first two are from Upyun's manual.
func TestSignatureVectors(t *testing.T) {
	const date = "Wed, 09 Nov 2016 14:26:58 GMT"
	server := fake.New(operator.Operator, operator.Password)
	for signature, v := range map[string][]string{
		"YUaAZX+WNAcJdNGHS5SBlITME5A=": {"PUT", "/upyun-temp/demo.jpg", date, "7ac66c0f148de9519b8bd264312c4d64"},
		"8wTKBjONUWG+Zwzxo8EpJISy95E=": {"POST", "/upyun_notify_url", date, "e861f9f2ccd323df87b975904ccf19bb"},
		"MnHEmZw9GEQ8+CJQZ3PllyD13cc=": {"GET", "/upyun-temp/a%20b/%E4%B8%AD.txt", date, ""},
	} {
		want := "UPYUN operator123:" + signature
		faked := server.Authorization(v[0], v[1], v[2], v[3])
		if got := operator.authorization(slices.DeleteFunc(v, func(s string) bool { return s == "" })...); got != want || faked != want {
			t.Errorf("want %s: the provider gives %s, the fake %s", want, got, faked)
		}
	}
}

func TestVerifyCallback(t *testing.T) {
	for name, c := range map[string]struct {
		password, added string
		age             time.Duration
		good            bool
	}{
		"good":           {operator.Password, "", time.Minute, true},
		"other password": {"other", "", 0, false},
		"other body":     {operator.Password, "&url=%2Fb", 0, false},
		"old":            {operator.Password, "", time.Hour, false},
	} {
		server := fake.New(operator.Operator, c.password)
		server.SetWeather(weather.Conditions{ClockOffset: -c.age})
		r, err := server.Callback("http://127.0.0.1/notify?bucket=b", "商家/a b.jpg")
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(r.Body)
		if err := VerifyCallback(r, append(body, c.added...), operator); (err == nil) != c.good {
			t.Errorf("%s: %v", name, err)
		}
	}
}
