package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/leash/leash/internal/cli/survey"
)

func lsCommand(s *server) *cobra.Command {
	cmd := &cobra.Command{
		Use:        "ls [PATTERN]",
		SuggestFor: []string{"list"},
		Short:      "List the locks that are held",
		Long: `List the locks that leash or Redisson holds, by scanning every master.
PATTERN is a Redis glob for the name without the key prefix.`,
		Example: "  leash ls 'stock:*'",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return misuse(cmd, "ls takes one PATTERN, not %d: quote it, so that the shell does not expand it", len(args))
			}
			return nil
		},
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.withSurvey(func(ctx context.Context, view *survey.Survey, args []string) error {
		listing, err := view.List(ctx, append(args, "*")[0])
		if err != nil && len(listing.Locks) == 0 {
			return err
		}
		if listing.Denied > 0 {
			note("skipped %d keys that this user may not read: %v", listing.Denied, listing.Denial)
		}
		// What the other masters hold is worth showing even if one is down.
		return cmp.Or(printListing(listing.Locks, *asJSON), err)
	})
	return cmd
}

func printListing(locks []survey.Lock, asJSON bool) error {
	if !asJSON {
		return printLocks(locks...)
	}
	list := []lockJSON{}
	for _, lock := range locks {
		list = append(list, toJSON(lock))
	}
	return printJSON(list)
}
