package listing

import (
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"strings"

	"objpipe/internal/store"
)

// Token spells a range in characters that no shell treats specially. It ends in
// a checksum, because a token that lost a character would name another range.
func Token(r store.Range) string {
	spell := base64.RawURLEncoding.EncodeToString
	body := "r1." + spell([]byte(r.After)) + "." + spell([]byte(r.Upto))
	return fmt.Sprintf("%s.%08x", body, crc32.ChecksumIEEE([]byte(body)))
}

// ParseToken reads a Token. White space and a byte order mark around it, from
// the file that kept it, do not count.
func ParseToken(token string) (store.Range, error) {
	token = strings.Trim(token, " \t\r\n\uFEFF")
	if parts := strings.Split(token, "."); len(parts) == 4 {
		// Whatever fails to decode also fails to be spelt the same again.
		after, _ := base64.RawURLEncoding.DecodeString(parts[1])
		upto, _ := base64.RawURLEncoding.DecodeString(parts[2])
		if r := (store.Range{After: string(after), Upto: string(upto)}); Token(r) == token && !r.Empty() {
			return r, nil
		}
	}
	return store.Range{}, store.Errorf(store.Config, "%q is no range token, or is damaged; use a whole line printed by lsobj --split", token)
}
