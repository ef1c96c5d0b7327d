package redistest

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/rueidis"
)

// text converts a scalar reply.
func text(reply rueidis.RedisMessage) (string, error) {
	switch {
	case reply.IsNil():
		return "", nil
	case reply.IsInt64():
		value, err := reply.ToInt64()
		return strconv.FormatInt(value, 10), err
	case reply.IsArray(), reply.IsMap():
		return "", fmt.Errorf("reply %s is not a string", reply.String())
	}
	value, err := reply.ToString()
	// rueidis leaves the format marker on verbatim strings such as INFO's.
	if !reply.IsString() {
		value = strings.TrimPrefix(value, "txt:")
	}
	return value, err
}

// flatten converts the scalars in a reply, in order.
func flatten(reply rueidis.RedisMessage) ([]string, error) {
	if !reply.IsArray() {
		value, err := text(reply)
		return []string{value}, err
	}
	elements, err := reply.ToArray()
	if err != nil {
		return nil, err
	}
	var values []string
	for _, element := range elements {
		more, err := flatten(element)
		if err != nil {
			return nil, err
		}
		values = append(values, more...)
	}
	return values, nil
}

// parseInfo reads the name:value lines of INFO and CLUSTER INFO.
func parseInfo(info string) map[string]string {
	fields := make(map[string]string)
	for line := range strings.Lines(info) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields
}
