package sequence

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/leash/leash/internal/keys"
)

// floor says whether a counter counts or follows Redis's clock. The values are those of its definition.
type floor string

const (
	anyFloor   floor = ""      // Whatever is stored will do. No counter can be created with this one.
	noFloor    floor = "none"  // The counter counts.
	clockFloor floor = "clock" // The counter follows the clock.
)

// layout is what all clients of a sequence must agree on. docs/format-ids.md specifies its form in Redis.
type layout struct {
	step    int64 // step is at least 1, and step·stripes fits an int64.
	stripes int64 // stripes is from 1 to maxStripes.
	digits  int64 // digits is 0 unless the sequence makes order numbers.
	zone    int64 // zone is the order numbers' offset, in seconds east of UTC.
}

// fitsClock reports whether each stripe would have an ID at least once a second if it followed the clock.
func (l layout) fitsClock() bool { return l.step*l.stripes <= microsPerSecond }

// tick returns what one unit of the step is worth in the counter: for order numbers, the last digit in microseconds.
func (l layout) tick() int64 {
	if l.digits == 0 {
		return 1
	}
	return int64(math.Pow10(clockDigits - int(l.digits)))
}

// progression returns the values that a client with this offset takes from a stripe.
func (l layout) progression(offset int64, stripe int) progression {
	tick := l.tick()
	if l.zone != 0 {
		// The offset binds the number as printed, so regions in different time zones cannot collide either.
		offset = ((offset-l.zone*microsPerSecond/tick)%l.step + l.step) % l.step
	}
	return progression{residue: (offset + l.step*int64(stripe)) * tick, stride: l.step * l.stripes * tick}
}

// definition returns the text that a counter of the sequence holds if it has floor f, or "" in Redisson's layout.
func (l layout) definition(prefix, name string, f floor) string {
	if l == (layout{step: 1, stripes: 1}) && f == noFloor {
		return ""
	}
	if l.digits != 0 {
		return fmt.Sprintf("orders step=%d digits=%d utcoffset=%d", l.step, l.digits, l.zone)
	}
	text := fmt.Sprintf("ids step=%d stripes=%d floor=%s", l.step, l.stripes, f)
	if l.stripes > 1 {
		// Two clients may split one key into prefix and name differently. They must not count on different stripes.
		text += " stem=" + stem(prefix, name)
	}
	return text
}

// counterKeys returns the key of each stripe. The first is the sequence's own.
func (l layout) counterKeys(prefix, name string) []string {
	all := make([]string, l.stripes)
	all[0] = prefix + name
	for i := 1; i < len(all); i++ {
		slot := (keys.Slot(all[0]) + i*keys.Slots/len(all)) % keys.Slots
		all[i] = keys.InSlot(stem(prefix, name)+":leash:stripe:"+strconv.Itoa(i)+":", slot)
	}
	return all
}

var braceEscaper = strings.NewReplacer("%", "%25", "{", "%7B", "}", "%7D")

// stem escapes the name's braces, as a hash tag would pin every stripe to one slot.
func stem(prefix, name string) string { return prefix + braceEscaper.Replace(name) }

// allocationKey names the key in which RIdGenerator keeps its block size.
func allocationKey(key string) string {
	if strings.Contains(key, "{") {
		return key + ":allocation"
	}
	return "{" + key + "}:allocation"
}

// markerKey names the stand-in for allocationKey that lies under the key prefix.
func markerKey(key string) string { return keys.InSlot(key+":leash:allocation:", keys.Slot(key)) }

// scratchKey names the key in which a script builds the hash that replaces an adopted string.
func scratchKey(key string) string { return keys.InSlot(key+":leash:adopt:", keys.Slot(key)) }
