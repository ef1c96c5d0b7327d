package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/leash/leash/internal/demo"
	"github.com/leash/leash/internal/embedded"
)

func demoCommand(s *server) *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Run a flash sale on an embedded Redis, or on --url or $" + urlVariable,
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			url := s.url
			if url == "" {
				server, err := embedded.Start()
				if err != nil {
					return err
				}
				defer server.Close()
				url = server.URL()
			}
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			return orInterruption(ctx, demo.Run(ctx, os.Stdout, url, s.prefix))
		},
	}
}
