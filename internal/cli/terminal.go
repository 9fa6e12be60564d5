package cli

import (
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

const (
	redrawEvery = 200 * time.Millisecond
	logEvery    = 10 * time.Second
	eraseLine   = "\r\x1b[K"
)

var toolName = "objpipe"

// Logf prints a message on stderr under the tool's name.
func Logf(format string, args ...any) {
	text := toolName + ": " + Printable(fmt.Sprintf(format, args...)) + "\n"
	if IsTerminal(os.Stderr) {
		text = eraseLine + text // any stage's progress line may be there
	}
	fmt.Fprint(os.Stderr, text)
}

// Printable escapes what a terminal would obey, so that keys and servers'
// messages stay text.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// IsPipe reports whether another program is at the other end of f.
func IsPipe(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0
}

// ShowProgress prints describe's text until stop is called: as one live line on
// a terminal, and as a periodic log line otherwise.
func ShowProgress(describe func(elapsed time.Duration) string) (stop func()) {
	live, every := IsTerminal(os.Stderr), logEvery
	if live {
		every = redrawEvery
	}
	began, ticker := time.Now(), time.NewTicker(every)
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-quit:
				return
			case <-ticker.C:
			}
			if text := describe(time.Since(began)); live {
				// Wrapping is off while it is drawn, so a narrow window still has one line.
				fmt.Fprint(os.Stderr, eraseLine+"\x1b[?7l"+toolName+": "+Printable(text)+"\x1b[?7h\r")
			} else {
				Logf("%s", text)
			}
		}
	}()
	return func() {
		ticker.Stop()
		close(quit)
		<-done
		if live {
			fmt.Fprint(os.Stderr, eraseLine)
		}
	}
}

// Rates describes an amount of work and its speed, such as
// "1,200 objects, 4.7 MiB in 2s (600/s, 2.3 MiB/s)".
func Rates(objects, bytes int64, elapsed time.Duration) string {
	seconds := max(elapsed.Seconds(), 0.001)
	return fmt.Sprintf("%s objects, %s in %s (%s/s, %s/s)",
		humanize.Comma(objects), humanize.IBytes(uint64(bytes)), elapsed.Round(100*time.Millisecond),
		humanize.Comma(int64(float64(objects)/seconds)), humanize.IBytes(uint64(float64(bytes)/seconds)))
}
