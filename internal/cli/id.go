package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/cli/survey"
)

// mostIDs is the limit of NextN.
const mostIDs = 1_000_000

type idFlags struct {
	count, start, step, offset, stripes, block, digits, advanceTo decimal

	zone                               utcOffset
	clockFloor, mustExist, order, peek bool
	asJSON                             *bool
}

func idCommand(s *server) *cobra.Command {
	f := &idFlags{count: 1, step: 1, stripes: 1, block: 1, digits: 5}
	cmd := &cobra.Command{
		Use:   "id NAME",
		Short: "Print the next IDs of a sequence",
		Long: `Print the next IDs of a sequence, one on each line.
A new name follows Redis's clock, unless --start or --must-exist makes it count.
Give the step and stripes that its other clients give.`,
		Example: "  leash id events\n  leash id tickets -n 3 --start 1 --step 10 --offset 3\n  leash id orders --order --utc-offset +08:00",
		Args:    oneName,
	}
	flags := cmd.Flags()
	flags.VarP(&f.count, "count", "n", "how many")
	flags.Var(&f.start, "start", "the least ID; a new name counts from it")
	flags.Var(&f.step, "step", "the distance between IDs")
	flags.Var(&f.offset, "offset", "the IDs' remainder modulo the step")
	flags.Var(&f.stripes, "stripes", "how many counters share the IDs")
	flags.Var(&f.block, "block", "the fewest IDs to reserve; those not printed are lost")
	flags.BoolVar(&f.clockFloor, "clock-floor", false, "follow Redis's clock even with --start, and refuse a name that counts")
	flags.BoolVar(&f.mustExist, "must-exist", false, "refuse to create the counter; one that --advance-to creates counts")
	flags.Var(&f.advanceTo, "advance-to", "first raise, create or adopt the counter, so that this is the least ID")
	flags.BoolVar(&f.order, "order", false, "print order numbers, such as 20261225163000-00042")
	flags.Var(&f.digits, "digits", "with --order: the digits after the dash")
	flags.Var(&f.zone, "utc-offset", "with --order: the shift from UTC, as in +08:00")
	flags.BoolVar(&f.peek, "peek", false, "show where the sequence stands, and take no ID")
	f.asJSON = jsonFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case f.peek && (cmd.Flags().Changed("count") || cmd.Flags().Changed("advance-to")):
			return misuse(cmd, "--peek changes nothing, so it takes neither -n nor --advance-to")
		case f.peek:
			return s.withSurvey(f.printCounters)(cmd, args)
		}
		ids, err := f.draw(cmd, s, args[0])
		switch {
		case err != nil:
			return err
		case *f.asJSON:
			return printJSON(ids) // as strings, because many readers of JSON round above 2^53
		}
		_, err = fmt.Println(strings.Join(ids, "\n"))
		return err
	}
	return cmd
}

func (f *idFlags) printCounters(ctx context.Context, view *survey.Survey, args []string) error {
	counters, err := view.Peek(ctx, args[0])
	switch {
	case err != nil:
		return err
	case *f.asJSON:
		return printJSON(counters)
	}
	rows := [][]string{{"KEY", "RESERVED BELOW", "DEFINITION"}}
	for _, c := range counters {
		row := []string{printable(c.Key), c.Next, printable(cmp.Or(c.Definition, "plain"))}
		if c.Next == "" {
			row[1], row[2] = "-", "absent"
		}
		if c.RewoundFrom != "" {
			row[1] += " (rewound from " + c.RewoundFrom + ")"
		}
		rows = append(rows, row)
	}
	return printTable(rows)
}

func (f *idFlags) draw(cmd *cobra.Command, s *server, name string) ([]string, error) {
	advance := cmd.Flags().Changed("advance-to")
	switch {
	case f.count < 1 || f.count > mostIDs:
		return nil, misuse(cmd, "-n must be from 1 to %d", mostIDs)
	case f.order && advance:
		return nil, misuse(cmd, "--advance-to is not for order numbers")
	}
	client, err := s.client()
	if err != nil {
		return nil, err
	}
	defer client.Close() //nolint:errcheck // always nil
	ctx := cmd.Context()
	if f.order {
		return f.orderNumbers(ctx, client.GetOrderNumbers(name, f.options(cmd)...))
	}
	// The block is 1 by default, because this process would take the rest of a larger one with it.
	generator := client.GetIDGenerator(name, append(f.options(cmd), idgen.Block(int(f.block)))...)
	if advance {
		if err := generator.AdvanceTo(ctx, int64(f.advanceTo)); err != nil {
			return nil, err
		}
	}
	numbers, err := generator.NextN(ctx, int(f.count))
	ids := make([]string, len(numbers))
	for i, number := range numbers {
		ids[i] = strconv.FormatInt(number, 10)
	}
	return ids, err
}

func (f *idFlags) orderNumbers(ctx context.Context, orders *idgen.OrderNumbers) ([]string, error) {
	numbers := make([]string, f.count)
	for i := range numbers {
		var err error
		numbers[i], err = orders.Next(ctx)
		if err != nil {
			return nil, err
		}
	}
	return numbers, nil
}

// options passes on only what was given, and leaves it to idgen to refuse what does not fit.
func (f *idFlags) options(cmd *cobra.Command) []idgen.Option {
	var options []idgen.Option
	for flag, option := range map[string]idgen.Option{
		"start":      idgen.Start(int64(f.start)),
		"step":       idgen.Step(int64(f.step)),
		"offset":     idgen.Offset(int64(f.offset)),
		"stripes":    idgen.Stripes(int(f.stripes)),
		"block":      idgen.Block(int(f.block)),
		"digits":     idgen.Digits(int(f.digits)),
		"utc-offset": idgen.UTCOffset(time.Duration(f.zone)),
	} {
		if cmd.Flags().Changed(flag) {
			options = append(options, option)
		}
	}
	if f.clockFloor {
		options = append(options, idgen.ClockFloor())
	}
	if f.mustExist {
		options = append(options, idgen.MustExist())
	}
	return options
}
