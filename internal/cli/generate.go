package cli

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/urfave/cli/v2"
)

// generateFlag, as the first of two words, prints a tool's man page or shell
// completions in place of running it.
const generateFlag = "--generate"

// version prefers the linker's word to what go build or go install recorded.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		return cmp.Or(Version, info.Main.Version, "devel")
	}
	return cmp.Or(Version, "devel")
}

func generate(app *cli.App, kind string) (err error) {
	var text string
	switch kind {
	case "man":
		text, err = manPage(app)
	case "fish":
		text, err = app.ToFishCompletion()
		// Arguments and values are often files, which the library's -f would hide.
		text = strings.ReplaceAll(text, " -f -l ", " -l ")
	case "bash":
		text = fmt.Sprintf(bashCompletion, app.Name, wordsByCommand(app))
	case "zsh":
		text = fmt.Sprintf(zshCompletion, app.Name, wordsByCommand(app))
	default:
		return Usagef("%s takes man, bash, zsh or fish", generateFlag)
	}
	if err == nil {
		_, err = fmt.Print(text)
	}
	return err
}

func manPage(app *cli.App) (string, error) {
	// The library reads Markdown, which would run the examples into the prose.
	app.Description = "```\n" + app.Description + "\n```"
	for _, command := range app.Commands {
		command.UsageText = cmp.Or(command.UsageText, fmt.Sprintf("%s %s [options] %s\n", app.Name, command.Name, command.ArgsUsage))
	}
	return app.ToManWithSection(1)
}

const bashCompletion = `_objpipe_%[1]s() {
	local offers
	case ${COMP_WORDS[1]} in
%[2]s	esac
	mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$2")
	[[ -n $2 ]] || COMPREPLY=()
}
complete -o default -F _objpipe_%[1]s %[1]s
`

const zshCompletion = `#compdef %[1]s
local offers
case $words[2] in
%[2]sesac
compadd -- ${=offers}
_files
`

// wordsByCommand returns the arms of a shell case that sets offers for each subcommand.
func wordsByCommand(app *cli.App) string {
	var arms strings.Builder
	arm := func(pattern string, words []string, flags []cli.Flag) {
		for _, flag := range flags {
			for _, name := range flag.Names() {
				words = append(words, "--"[:min(len(name), 2)]+name)
			}
		}
		fmt.Fprintf(&arms, "\t%s) offers='%s' ;;\n", pattern, strings.Join(words, " "))
	}
	top := []string{"--help", "--version"}
	for _, command := range app.VisibleCommands() {
		arm(command.Name, []string{"--help"}, command.VisibleFlags())
		top = append(top, command.Name)
	}
	arm("*", top, app.VisibleFlags())
	return arms.String()
}
