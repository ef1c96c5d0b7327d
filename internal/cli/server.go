package cli

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/redis/rueidis"
	"github.com/spf13/cobra"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/cli/survey"
	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/internal/redisurl"
)

const (
	defaultURL     = "redis://127.0.0.1:6379"
	urlVariable    = "LEASH_URL"
	prefixVariable = "LEASH_PREFIX"
)

// server is the Redis that the global flags name.
type server struct {
	url     string // empty if neither the flag nor the environment gives one
	prefix  string
	timeout duration
}

func (s *server) resolve(cmd *cobra.Command) error {
	switch {
	case cmd.Flags().Changed("url") && s.url == "":
		// Most likely an unset shell variable. A lock on the default server would exclude nobody.
		return misuse(cmd, "--url is empty")
	case time.Duration(s.timeout) < time.Millisecond:
		return misuse(cmd, "--timeout must be 1ms or more")
	}
	s.url = cmp.Or(s.url, os.Getenv(urlVariable))
	if !cmd.Flags().Changed("prefix") {
		s.prefix = os.Getenv(prefixVariable)
	}
	return nil
}

func (s *server) options() (rueidis.ClientOption, error) {
	return redisurl.Parse(cmp.Or(s.url, defaultURL))
}

// client logs nothing: each command reports what concerns it in its own words.
func (s *server) client(opts ...leash.Option) (*leash.Client, error) {
	options, err := s.options()
	if err != nil {
		return nil, err
	}
	return leash.New(options, append([]leash.Option{
		leash.WithKeyPrefix(s.prefix), leash.WithOutageTimeout(time.Duration(s.timeout)), leash.WithLogger(nil),
	}, opts...)...)
}

// survey returns a view of the locks, which the caller closes.
func (s *server) survey() (*survey.Survey, error) {
	options, err := s.options()
	if err != nil {
		return nil, err
	}
	timeout := time.Duration(s.timeout)
	return survey.New(link.New(link.Config{Options: options, Outage: timeout, Silence: max(timeout/2, time.Second)}), s.prefix), nil
}

// withSurvey returns the body of a command that looks at Redis through a survey.
func (s *server) withSurvey(run func(ctx context.Context, view *survey.Survey, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		view, err := s.survey()
		if err != nil {
			return err
		}
		defer view.Close()
		return run(cmd.Context(), view, args)
	}
}
