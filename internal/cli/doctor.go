package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/leash/leash/internal/cli/doctor"
	"github.com/leash/leash/internal/cli/survey"
)

func doctorCommand(s *server) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check whether a Redis is fit for locks and IDs",
		Long: `Try what an application does: take and renew locks, a fenced lock and a permit, and hand a lock
from one client to another. Check each master's eviction policy, persistence and replicas.
Give the URL and the prefix that the application uses. It keeps to keys of its own, and removes them.
The exit status is 1 if a check fails.`,
		Args: noArguments,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.withSurvey(func(ctx context.Context, view *survey.Survey, _ []string) error {
		ctx, stop := interruptible(ctx)
		defer stop()
		findings, err := doctor.Examine(ctx, view, s.client)
		err = orInterruption(ctx, err)
		switch {
		case err != nil:
		case *asJSON:
			err = printJSON(findings)
		default:
			err = printFindings(findings)
		}
		if err == nil && slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Result == doctor.Fail }) {
			return errors.New("a check failed")
		}
		return err
	})
	return cmd
}

// printFindings gives each risk once, below the table, however many masters run it.
func printFindings(findings []doctor.Finding) error {
	rows := [][]string{{"CHECK", "SERVER", "RESULT", "FOUND"}}
	var risks []string
	for _, f := range findings {
		rows = append(rows, []string{f.Check, oneLine(f.Server), f.Result, oneLine(f.Found)})
		if risk := f.Check + ": " + f.Risk; f.Risk != "" && !slices.Contains(risks, risk) {
			risks = append(risks, risk)
		}
	}
	if err := printTable(rows); err != nil {
		return err
	}
	for _, risk := range risks {
		fmt.Printf("\n%s\n", risk)
	}
	return nil
}
