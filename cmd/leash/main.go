// Command leash demonstrates leash.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/leash/leash/internal/demo"
	"github.com/leash/leash/internal/embedded"
)

func main() {
	root := &cobra.Command{Use: "leash", SilenceUsage: true, SilenceErrors: true}
	url := root.PersistentFlags().String("url", "", "the Redis URL")
	root.AddCommand(&cobra.Command{
		Use:   "demo",
		Short: "Run a flash sale on an embedded Redis, or on --url",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if *url == "" {
				server, err := embedded.Start()
				if err != nil {
					return err
				}
				defer server.Close()
				*url = server.URL()
			}
			return demo.Run(cmd.Context(), cmd.OutOrStdout(), *url, "")
		},
	})
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
