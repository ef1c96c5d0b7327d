package survey

import (
	"context"
	"fmt"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/link"
)

// Master is one server that holds keys.
type Master struct {
	Address string
	client  rueidis.Client // nil if the Cluster has given it up
	link    *link.Link
}

// Masters returns the server, or a Cluster's masters by address, those that are down included.
func (s *Survey) Masters(ctx context.Context) ([]Master, error) {
	addresses, err := s.Link.Masters(ctx)
	var masters []Master
	for _, address := range addresses {
		masters = append(masters, Master{Address: address, client: s.Link.Nodes()[address], link: s.Link})
	}
	return masters, err
}

// Do runs one command on this master. Its error is Redis's refusal, or else matches ErrUnavailable.
func (m Master) Do(ctx context.Context, command ...string) (rueidis.RedisMessage, error) {
	results, err := m.pipeline(ctx, [][]string{command})
	if err != nil {
		return rueidis.RedisMessage{}, err
	}
	return results[0].ToMessage()
}

// pipeline fails only if the master does not answer.
func (m Master) pipeline(ctx context.Context, commands [][]string) ([]rueidis.RedisResult, error) {
	if m.client == nil {
		return nil, fmt.Errorf("%w: the Cluster reports it as down", errs.ErrUnavailable)
	}
	ctx, cancel := context.WithTimeout(ctx, m.link.Outage())
	defer cancel()
	batch := make([]rueidis.Completed, len(commands))
	for i, command := range commands {
		batch[i] = m.client.B().Arbitrary(command[0]).Args(command[1:]...).Build()
	}
	results := m.client.DoMulti(ctx, batch...)
	for _, result := range results {
		if err := result.NonRedisError(); err != nil {
			return nil, fmt.Errorf("%w: %w", errs.ErrUnavailable, err)
		}
	}
	return results, nil
}

// Subscribe subscribes to the channel on a connection of its own, and closes that.
func (m Master) Subscribe(ctx context.Context, channel string) error {
	if m.client == nil {
		return errs.ErrUnavailable
	}
	ctx, cancel := context.WithTimeout(ctx, m.link.Outage())
	defer cancel()
	connection, _ := m.client.Dedicate() // releasing it would send UNSUBSCRIBE, at whose failure rueidis panics
	defer connection.Close()
	return connection.Do(ctx, connection.B().Subscribe().Channel(channel).Build()).Error()
}
