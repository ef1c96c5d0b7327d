package doctor

import (
	"context"
	"errors"
	"strings"

	"github.com/google/uuid"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/cli/survey"
	"github.com/leash/leash/internal/keys"
)

// probeName is new each time, so that no check meets a real lock or listener.
func probeName() string { return "leash:doctor:" + uuid.NewString() }

// checkScripts uses a real lock, because an ACL also governs the commands and keys inside a script.
func checkScripts(ctx context.Context, view *survey.Survey, client *leash.Client) Finding {
	const check = "scripts"
	name := probeName()
	hold, err := client.GetLock(name).TryLock(ctx)
	if err == nil {
		_, err = view.Describe(ctx, name) // which needs the clock and the queue, as a waiter does
		err = errors.Join(err, hold.Unlock())
	}
	if err == nil {
		return Finding{Check: check, Result: OK, Found: "took and released a lock"}
	}
	found, _, _ := strings.Cut(err.Error(), "\n")
	if _, cause, wrapped := strings.Cut(found, name+`": `); wrapped {
		found = strings.TrimPrefix(cause, leash.ErrUnavailable.Error()+": ")
	}
	return Finding{Check: check, Result: Fail, Found: found,
		Risk: "Locks do not work. They need a writable master, and a user with EVAL, EVALSHA, TIME, " +
			"the read and write commands, and the keys under the prefix."}
}

func checkOwnChannels(ctx context.Context, master survey.Master, prefix string) Finding {
	return checkChannel(ctx, master, "channels", keys.WakePrefix(prefix)+uuid.NewString(),
		"Waiters are not woken, and notice a release up to a second late. Allow PUBLISH, SUBSCRIBE and the channels under the prefix.")
}

func checkJavaChannels(ctx context.Context, master survey.Master, prefix string) Finding {
	return checkChannel(ctx, master, "redisson channels", keys.LockChannel(prefix+probeName()),
		"If Java shares the locks, each side notices the other's releases late. Allow the channels redisson_*.")
}

func checkChannel(ctx context.Context, master survey.Master, check, channel, risk string) Finding {
	err := master.Subscribe(ctx, channel)
	if err == nil {
		_, err = master.Do(ctx, "PUBLISH", channel, "")
	}
	switch {
	case err == nil:
		return Finding{Check: check, Result: OK, Found: "subscribed and published"}
	case strings.HasPrefix(err.Error(), "NOPERM"):
		return Finding{Check: check, Result: Warn, Found: err.Error(), Risk: risk}
	}
	return Finding{Check: check, Result: Unknown, Found: err.Error(), Risk: risk}
}
