package leash

import (
	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/sequence"
)

// GetAtomicLong returns a handle on the int64 with this name. It does no I/O.
func (c *Client) GetAtomicLong(name string) *idgen.AtomicLong {
	return (*idgen.AtomicLong)(c.sequences.AtomicLong(name))
}

// GetIDGenerator returns a handle on the sequence of IDs with this name. It does no I/O, and the Client
// keeps the blocks, so a handle may be made per request. The first call reports a bad name or option as [ErrInvalid].
func (c *Client) GetIDGenerator(name string, opts ...idgen.Option) *idgen.Generator {
	options := sequenceOptions(opts)
	return (*idgen.Generator)(c.sequences.Generator(name, &options))
}

// GetOrderNumbers returns a handle on the order numbers with this name. It does no I/O.
// The first call reports a bad name or option as [ErrInvalid].
func (c *Client) GetOrderNumbers(name string, opts ...idgen.Option) *idgen.OrderNumbers {
	options := sequenceOptions(opts)
	return (*idgen.OrderNumbers)(c.sequences.OrderNumbers(name, &options))
}

func sequenceOptions(opts []idgen.Option) (options sequence.Options) {
	for _, option := range opts {
		options.Apply(sequence.Option(option))
	}
	return options
}
