// Package cli is the leash command: a file for each subcommand, and what they share.
package cli

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/leash/leash/internal/cli/job"
)

// Main runs the command line, and returns the exit status.
func Main(args []string) int {
	if job.IsGuard(args) {
		return job.Guard()
	}
	root := newRoot()
	root.SetArgs(args)
	return conclude(root.Execute(), args)
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:                        "leash",
		Short:                      "Locks and ID sequences on Redis or Valkey",
		SilenceUsage:               true,
		SilenceErrors:              true,
		SuggestionsMinimumDistance: 2,
		Args:                       cobra.ArbitraryArgs,
		RunE:                       unknownCommand,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return misuse(cmd, "%v", err) })

	s := &server{timeout: duration(5 * time.Second)}
	flags := root.PersistentFlags()
	// The environment is read later: as a flag's default, --help would print its password.
	flags.StringVar(&s.url, "url", "", "the Redis `URL` (default $"+urlVariable+", or "+defaultURL+")")
	flags.StringVar(&s.prefix, "prefix", "", "the key prefix of the clients (default $"+prefixVariable+")")
	flags.Var(&s.timeout, "timeout", "how long to keep trying while Redis cannot serve a call")
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return s.resolve(cmd) }

	root.AddCommand(runCommand(s), lsCommand(s), statusCommand(s), unlockCommand(s), idCommand(s), doctorCommand(s), demoCommand(s))
	return root
}

func unknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return misuse(cmd, "unknown command %q: did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return misuse(cmd, "unknown command %q", args[0])
}

// note tells the user something on stderr, which keeps stdout for reports and for the command that runs.
func note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "leash:", oneLine(fmt.Sprintf(format, args...)))
}
