package link

import (
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestFrozenServerDelaysTheNextByOneHedge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(Config{})
		defer l.Close()
		began := time.Now()
		got := l.firstAnswer(t.Context(), []string{"frozen", "down", "up", "spare"}, func(address string) answer {
			switch address {
			case "frozen":
				<-l.life.Done()
			case "up":
				return answer{address: address, final: true}
			case "spare":
				t.Error("a server was asked after the final answer")
			}
			return answer{err: io.EOF}
		})
		equal(t, "who answered", got.address, "up")
		equal(t, "the time", time.Since(began), hedgeAfter)
	})
}
