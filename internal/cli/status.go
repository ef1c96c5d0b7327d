package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/leash/leash/internal/cli/survey"
)

func statusCommand(s *server) *cobra.Command {
	cmd := &cobra.Command{Use: "status NAME", Short: "Show who holds a lock, and who waits for it", Args: oneName}
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.withSurvey(func(ctx context.Context, view *survey.Survey, args []string) error {
		lock, err := view.Describe(ctx, args[0])
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(toJSON(lock))
		}
		return printStatus(lock)
	})
	return cmd
}

func printStatus(lock survey.Lock) error {
	if err := printLocks(lock); err != nil {
		return err
	}
	if _, err := fmt.Printf("\nKey: %s\n", printable(lock.Key)); err != nil || len(lock.Waiters) == 0 {
		return err
	}
	rows := [][]string{{"PLACE", "WAITER"}}
	for i, owner := range lock.Waiters {
		rows = append(rows, []string{strconv.Itoa(i + 1), ownerName(owner)})
	}
	fmt.Println()
	return printTable(rows)
}
