package sequence

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
	"time"
)

// anySize is spread over all magnitudes, and often near the top.
func anySize(random *rand.Rand) int64 {
	n := random.Int64() >> random.IntN(63)
	if random.IntN(4) == 0 {
		return math.MaxInt64 - n
	}
	return n
}

// pointsBelow counts the points of l in [0, p) with numbers that cannot overflow.
func pointsBelow(l progression, p position) *big.Int {
	n := new(big.Int).SetUint64(uint64(p))
	n.Add(n, big.NewInt(l.stride-1-l.residue))
	return n.Div(n, big.NewInt(l.stride))
}

func pointsBetween(l progression, from, to position) *big.Int {
	return new(big.Int).Sub(pointsBelow(l, to), pointsBelow(l, from))
}

func TestArithmeticAgreesWithBigIntegers(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 2026))
	for range 100_000 {
		stripes := 1 + random.Int64N(maxStripes)>>random.IntN(9)
		l := layout{step: max(anySize(random)/stripes, 1), stripes: stripes}
		offset, stripe := random.Int64N(l.step), random.Int64N(stripes)
		points := l.progression(offset, int(stripe))
		wanted, from := 1+random.Int64N(maxIDs)>>random.IntN(21), positionOf(anySize(random))
		check := func(holds bool, what string) {
			if !holds {
				t.Fatalf("%s: %+v, offset %d, stripe %d, %d wanted from %d", what, l, offset, stripe, wanted, from)
			}
		}

		ceiling, possible := points.ceiling(wanted)
		enough := pointsBetween(points, from, end).Cmp(big.NewInt(wanted)) >= 0
		check(enough == (possible && from <= ceiling), "the ceiling is wrong")

		to := min(from+positionOf(points.width(wanted)), end)
		ids := points.between(from, to)
		check(pointsBetween(points, from, to).Cmp(big.NewInt(ids.count)) == 0, "the count is wrong")
		check(ids.count == wanted || to == end || points.width(wanted) == math.MaxInt64, "the range is short")
		if ids.count == 0 {
			continue
		}
		for _, id := range []int64{ids.first, ids.at(ids.count - 1)} {
			check(id >= 0 && from <= positionOf(id) && positionOf(id) < to, "an ID is outside its range")
			check(id%l.step == offset && id/l.step%stripes == stripe, "an ID is off its progression")
		}

		least := max(ids.at(random.Int64N(ids.count))-random.Int64N(2), 0)
		kept := ids.atLeast(least)
		check(pointsBetween(points, max(positionOf(least), from), to).Cmp(big.NewInt(kept.count)) == 0 &&
			kept.first >= least && kept.at(kept.count-1) == ids.at(ids.count-1), "atLeast is wrong")
	}
}

func TestOrderNumbersOfDifferentOffsetsNeverMeetInAnyZone(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 2026))
	for range 20_000 {
		l := layout{stripes: 1, digits: 1 + random.Int64N(6), zone: random.Int64N(129_601) - 64_800}
		perSecond := microsPerSecond / l.tick()
		l.step = 1 + random.Int64N(perSecond)
		offset, now := random.Int64N(l.step), positionOf(1e15+random.Int64N(1e15))
		number := l.print(l.progression(offset, 0).between(now, end).first)

		second, err := time.Parse("20060102150405", number[:14])
		fraction, parsed := new(big.Int).SetString(number[15:], 10)
		if err != nil || !parsed || int64(len(number)) != 15+l.digits {
			t.Fatalf("%+v prints %q", l, number)
		}
		if got := (second.Unix()*perSecond + fraction.Int64()) % l.step; got != offset {
			t.Fatalf("%+v prints %q, which has offset %d and not %d", l, number, got, offset)
		}
	}
}
