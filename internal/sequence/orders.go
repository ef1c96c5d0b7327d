package sequence

import (
	"context"
	"strconv"
	"time"
)

// OrderNumbers prints the IDs of a clock-bound sequence. Package idgen documents it.
type OrderNumbers struct{ micros Generator }

// OrderNumbers returns a handle. Its first call reports a bad name or option.
func (p *Pool) OrderNumbers(name string, options *Options) *OrderNumbers {
	o := &OrderNumbers{micros: Generator{pool: p, identity: identity{name: name}}}
	o.micros.identity.layout, o.micros.policy, o.micros.invalid = options.forOrderNumbers()
	return o
}

// Next returns one order number.
func (o *OrderNumbers) Next(ctx context.Context) (string, error) {
	micros, err := o.micros.Next(ctx)
	if err != nil {
		return "", err
	}
	return o.micros.identity.layout.print(micros), nil
}

func (l layout) print(micros int64) string {
	second := time.Unix(micros/microsPerSecond+l.zone, 0).UTC()
	padded := strconv.FormatInt(microsPerSecond+micros%microsPerSecond, 10) // a 1, then six digits
	return second.Format("20060102150405") + "-" + padded[1:1+l.digits]
}
