package doctor

import (
	"context"
	"strings"

	"github.com/google/uuid"

	"github.com/leash/leash/internal/cli/survey"
	"github.com/leash/leash/internal/keys"
)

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
	case strings.HasPrefix(err.Error(), "NOPERM"), strings.Contains(err.Error(), "unknown command"):
		return Finding{Check: check, Result: Warn, Found: err.Error(), Risk: risk}
	}
	return Finding{Check: check, Result: Unknown, Found: err.Error(), Risk: risk}
}
