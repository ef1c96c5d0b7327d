package cli

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/leash/leash/internal/errs"
)

// duration is a flag that takes Go's syntax, or bare seconds as flock and sleep do.
type duration time.Duration

var bareNumber = regexp.MustCompile(`^-?[0-9.]+$`)

func (d *duration) Set(text string) error {
	if bareNumber.MatchString(text) {
		text += "s"
	}
	parsed, err := time.ParseDuration(text)
	switch {
	case err != nil:
		return errors.New("write seconds, or numbers with the units ms, s, m and h, as in 90, 500ms or 1h30m")
	case parsed < 0:
		return errors.New("it is negative")
	}
	*d = duration(parsed)
	return nil
}

func (d *duration) String() string {
	if *d == 0 {
		return "0" // which --help leaves out
	}
	return time.Duration(*d).String()
}

func (*duration) Type() string { return "duration" }

// utcOffset is a flag that takes +08:00 or 8h.
type utcOffset time.Duration

var clockOffset = regexp.MustCompile(`^([+-]?[0-9]{1,2}):([0-5][0-9])$`)

func (o *utcOffset) Set(text string) error {
	parsed, err := time.ParseDuration(clockOffset.ReplaceAllString(text, "${1}h${2}m"))
	if err != nil {
		return errors.New("write it as in +08:00, -03:30 or 8h")
	}
	*o = utcOffset(parsed)
	return nil
}

func (o *utcOffset) String() string { return (*duration)(o).String() }

func (*utcOffset) Type() string { return "offset" }

// decimal is an integer flag. pflag's own would read a zero-padded ID such as 0100 as octal.
type decimal int64

func (d *decimal) Set(text string) error {
	parsed, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return errors.New("write a whole number that fits 64 bits, in digits only")
	}
	*d = decimal(parsed)
	return nil
}

func (d *decimal) String() string { return strconv.FormatInt(int64(*d), 10) }

func (*decimal) Type() string { return "int" }

func jsonFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

func oneName(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return misuse(cmd, "the NAME is missing")
	case len(args) > 1:
		return misuse(cmd, "%s takes one NAME, not %d: quote a name that has spaces", cmd.Name(), len(args))
	}
	return errs.CheckName(args[0])
}

func noArguments(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case strings.Contains(args[0], ":"):
		return misuse(cmd, "%s takes no arguments: give the server with --url", cmd.Name())
	}
	return misuse(cmd, "%s takes no arguments", cmd.Name())
}
