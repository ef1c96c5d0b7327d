package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/leash/leash/internal/cli/doctor"
)

func doctorCommand(s *server) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check whether a Redis is fit for locks and IDs",
		Long: `Check each master's version, eviction policy, persistence and replicas, and this user's
rights to scripts and channels. Give the URL and the prefix that the application uses.
It takes and releases a lock of its own. The exit status is 1 if leash cannot work there.`,
		Args: noArguments,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := s.client()
		if err != nil {
			return err
		}
		defer client.Close() //nolint:errcheck // always nil
		view, err := s.survey()
		if err != nil {
			return err
		}
		defer view.Close()
		findings, err := doctor.Examine(cmd.Context(), view, client)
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
	}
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
