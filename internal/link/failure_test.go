package link

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/test/redistest"
)

func TestScriptThatFailsHalfWayMayHaveRun(t *testing.T) {
	t.Parallel()
	for name, url := range map[string]func(*testing.T) string{
		"redis":     func(t *testing.T) string { return redistest.Start(t).URL() },
		"miniredis": func(t *testing.T) string { return miniredis.RunT(t).Addr() },
	} {
		t.Run(name, func(t *testing.T) {
			l := connected(t, url(t), 0)
			const write = "redis.call('set', KEYS[1], 'text') "
			for rest, badValue := range map[string]bool{
				"redis.call('pexpire', KEYS[1])":   false,
				"return nil + 1":                   false,
				"redis.call('hget', KEYS[1], 'f')": true,
				"redis.call('incr', KEYS[1])":      true,
			} {
				_, failure := l.Try(t.Context(), time.Now().Add(patience), lua(write+rest, "n"))
				equal(t, failure.Err.Error(), failure.MayHaveRun, true)
				_, err := l.RunOnce(t.Context(), lua(write+rest, "n"))
				equal(t, err.Error(), errors.Is(err, errs.ErrUnknownOutcome), !badValue)
			}
			_, failure := l.Try(t.Context(), time.Now().Add(patience), increment("n"))
			equal(t, "a refused command may have run", failure.MayHaveRun, false)
		})
	}
}

func TestWordsOfOtherServers(t *testing.T) {
	const old = "Error running script (call to f_0a1b): @user_script:3: "
	for refusal, want := range map[string]bool{
		old + "WRONGTYPE Operation against a key holding the wrong kind of value":                true,
		old + "@user_script: 3: The user executing the script can't run this command":            true,
		"ACL failure in script: No permissions to access a key script: 0a1b, on @user_script:3.": true,
		"Script attempted to access a non local key in a cluster node":                           true,
		old + "@user_script: 3: -OOM command not allowed when used memory > 'maxmemory'.":        false,
		old + "@user_script: 3: -READONLY You can't write against a read only replica.":          false,
		"MISCONF Redis is configured to save RDB snapshots script: 0a1b, on @user_script:3.":     false,
		"NOREPLICAS Not enough good replicas to write. script: 0a1b, on @user_script:3.":         false,
		"NOPERM this user has no permissions to run the 'evalsha' command":                       false,
		"BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.": false,
	} {
		equal(t, refusal, stoppedHalfWay(refusal), want)
	}
}

func TestAttemptThatIsCutShortKeepsTheCause(t *testing.T) {
	refusal := errors.New("LOADING")
	for left, want := range map[time.Duration]error{silentAfter / 2: refusal, 2 * silentAfter: errs.ErrSilent} {
		synctest.Test(t, func(t *testing.T) {
			l := New(Config{})
			defer l.Close()
			deadline, attempts := time.Now().Add(left), 0
			failure := l.Retry(t.Context(), deadline, func() *Failure {
				if attempts++; attempts == 1 {
					return &Failure{Err: refusal, Retryable: true}
				}
				time.Sleep(time.Until(deadline))
				return &Failure{Err: errs.ErrSilent, Retryable: true, MayHaveRun: true}
			})
			equal(t, "the cause", failure.Err, want)
			equal(t, "it may have run", failure.MayHaveRun, true)
		})
	}
}
