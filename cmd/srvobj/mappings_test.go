package main

import (
	"slices"
	"strings"
	"testing"
)

func TestAFaultyMappingsFileNamesTheCause(t *testing.T) {
	for text, says := range map[string]string{
		"# none\n\n":                        "no \"SRC DST\" line",
		"s3://a s3://b\ns3://a\n":           "line 2: want the two words",
		"s3://a/my files s3://b":            `"\ "`,
		`"s3://a/my files" s3://b`:          "quotes",
		"s3://a s3://b\\\r\n":               "backslash",
		"s3://a ftp://b":                    "line 1: DST",
		"\xff\xfes\x003\x00:\x00/\x00/\x00": "UTF-16",
	} {
		if _, err := parseMappings(text); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: got %v, want %q", text, err, says)
		}
	}
}

func FuzzEscapedWordsComeBack(f *testing.F) {
	f.Add("s3://a/my files/#1", `./back\slash`)
	f.Add("#\t", `"'`)
	escape := strings.NewReplacer(`\`, `\\`, " ", `\ `, "\t", "\\\t", "#", `\#`, `"`, `\"`, "'", `\'`).Replace
	f.Fuzz(func(t *testing.T, src, dst string) {
		want := slices.DeleteFunc([]string{src, dst}, func(word string) bool { return word == "" })
		if got, err := splitWords(" " + escape(src) + "\t" + escape(dst) + " # why"); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
