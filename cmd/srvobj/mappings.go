package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"objpipe/internal/cli"
	"objpipe/internal/readthrough"
)

// readMappings takes the pairs from the arguments and then from the file, if
// one is named. With neither, OBJPIPE_SRC and OBJPIPE_DST are the pair.
func readMappings(args []string, file string) ([]readthrough.Mapping, error) {
	if len(args) == 0 && file == "" {
		args = []string{"", ""}
	}
	if len(args)%2 != 0 {
		return nil, cli.Usagef("the arguments are pairs of SRC and DST, and the last has no DST")
	}
	var mappings []readthrough.Mapping
	for ; len(args) > 0; args = args[2:] {
		m, err := newMapping(args[0], args[1])
		if err != nil {
			return nil, err
		}
		mappings = append(mappings, m)
	}
	if file == "" {
		return mappings, nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, cli.Usagef("--mappings: %w", err)
	}
	listed, err := parseMappings(string(text))
	if err != nil {
		return nil, cli.Usagef("%s: %w", file, err)
	}
	return append(mappings, listed...), nil
}

func newMapping(src, dst string) (m readthrough.Mapping, err error) {
	if m.Src, err = cli.Location("SRC", src); err == nil {
		m.Dst, err = cli.Location("DST", dst)
	}
	return m, err
}

// parseMappings reads "SRC DST" lines.
func parseMappings(text string) ([]readthrough.Mapping, error) {
	if strings.ContainsRune(text, 0) {
		return nil, errors.New("it holds NUL bytes, as UTF-16 does; save it as UTF-8")
	}
	var mappings []readthrough.Mapping
	for i, line := range strings.Split(strings.TrimPrefix(text, "\uFEFF"), "\n") {
		words, err := splitWords(strings.TrimSuffix(line, "\r"))
		if err == nil && len(words) == 0 {
			continue
		}
		if err == nil && len(words) != 2 {
			err = fmt.Errorf(`want the two words SRC and DST, not %d; write a space inside one as "\ "`, len(words))
		}
		var m readthrough.Mapping
		if err == nil {
			m, err = newMapping(words[0], words[1])
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		mappings = append(mappings, m)
	}
	if len(mappings) == 0 {
		return nil, errors.New(`it has no "SRC DST" line`)
	}
	return mappings, nil
}

// splitWords cuts a line as the shell's read does, up to a word that starts with "#".
func splitWords(line string) ([]string, error) {
	var words []string
	var word []byte
	for i := 0; i <= len(line); i++ {
		switch {
		case i == len(line) || line[i] == ' ' || line[i] == '\t':
			if word != nil {
				words, word = append(words, string(word)), nil
			}
		case word == nil && line[i] == '#':
			return words, nil
		case word == nil && (line[i] == '"' || line[i] == '\''):
			return nil, errors.New(`quotes are not read here; write a space as "\ "`)
		case line[i] == '\\':
			if i++; i == len(line) {
				return nil, errors.New(`it ends in a backslash; write one as "\\"`)
			}
			fallthrough
		default:
			word = append(word, line[i])
		}
	}
	return words, nil
}
