package survey

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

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
	if err := s.Link.Ready(ctx); err != nil {
		return nil, err
	}
	nodes := s.Link.Nodes()
	addresses := slices.Collect(maps.Keys(nodes))
	if s.Link.Clustered() && len(nodes) > 1 { // a lone node may not know its own address
		reply, err := s.Link.Run(ctx, link.Call{Args: []string{"CLUSTER", "SLOTS"}})
		if err != nil {
			return nil, err
		}
		addresses = slotOwners(reply)
	}
	slices.Sort(addresses)
	var masters []Master
	for _, address := range slices.Compact(addresses) {
		masters = append(masters, Master{Address: address, client: nodes[address], link: s.Link})
	}
	return masters, nil
}

// slotOwners reads ranges of the form {first, last, {host, port, ...}, replicas...}.
func slotOwners(reply link.Reply) []string {
	var addresses []string
	ranges, _ := reply.ToArray()
	for _, slots := range ranges {
		if fields, _ := slots.ToArray(); len(fields) >= 3 {
			if master, _ := fields[2].ToArray(); len(master) >= 2 {
				host, _ := master[0].ToString()
				port, _ := master[1].AsInt64()
				addresses = append(addresses, net.JoinHostPort(host, strconv.FormatInt(port, 10)))
			}
		}
	}
	return addresses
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
