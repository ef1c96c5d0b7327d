package latch

import (
	"strconv"

	"github.com/leash/leash/internal/backend"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/store"
	"github.com/leash/leash/scripts"
)

var (
	closedScript    = scripts.Load("latch/closed")
	setScript       = scripts.Load("latch/set")
	countDownScript = scripts.Load("latch/count_down")
	countScript     = scripts.Load("latch/count")
)

// driver waits for a latch in Redis, which is a string that holds the count.
type driver struct{ store.Defaults }

func (driver) Layout() string { return "latch" }

func (driver) Broadcast(key string) string { return keys.OwnLatchChannel(key) }

func (driver) OutsideChannel(env store.Env, key string) string { return javaChannel(env, key) }

func javaChannel(env store.Env, key string) string { return env.JavaChannel(keys.LatchChannel(key)) }

func (driver) Acquire(a store.Attempt) store.Call {
	call := a.Call(closedScript, []string{a.Key, keys.Opening(a.Key)})
	call.OptionalKeys = 1
	return call
}

func (d driver) Answer(a store.Attempt, reply store.Reply) (backend.Answer, error) {
	answer, err := d.Defaults.Answer(a, reply)
	answer.LastOpened = reply.Text
	return answer, err
}

func setStep(key string, count int64) store.Step {
	return store.Step{Once: true, Build: func(env store.Env) store.Call {
		return store.Call{Script: setScript, Keys: []string{key}, Args: []string{strconv.FormatInt(count, 10), env.ShardTag, javaChannel(env, key)}}
	}}
}

func countDownStep(key string) store.Step {
	return store.Step{Once: true, Build: func(env store.Env) store.Call {
		args := []string{keys.OwnLatchChannel(key), env.ShardTag, javaChannel(env, key)}
		return store.Call{Script: countDownScript, Keys: []string{key, keys.Opening(key)}, OptionalKeys: 1, Args: args}
	}}
}

func countStep(key string) store.Step {
	return store.Step{Build: func(store.Env) store.Call { return store.Call{Script: countScript, Keys: []string{key}} }}
}
