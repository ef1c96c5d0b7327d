package store

import "time"

// fairRecheck is how often the first Fair waiter asks while Java holds the lock. An RFairLock tells only its own queue of a release.
const fairRecheck = 50 * time.Millisecond

// JavaChannel returns the channel that name gives the key, or "" if the form or the client shares none with Java.
func (r *Redis) JavaChannel(name func(key string) string, key string) string {
	if name == nil || r.withoutJava {
		return ""
	}
	return name(key)
}

// withHoldKeys appends the argument that tells a form's script whether to keep Java's hold keys.
func (r *Redis) withHoldKeys(args []string, form *Form) []string {
	switch {
	case !form.HoldKeys:
		return args
	case r.withoutJava:
		return append(args, "")
	}
	return append(args, "hold keys")
}

// withFair appends to a release's arguments that it must call the first waiter of an RFairLock too.
func (r *Redis) withFair(args []string, o *Owner) []string {
	if !o.Fair || r.withoutJava {
		return args
	}
	const afterHandOff = 6
	if len(args) < afterHandOff {
		args = append(args, "")
	}
	return append(args, "fair")
}

// retryBehindJava returns when to ask again for a lock that Java holds, and that expires in so long, or at no known time if that is negative.
func (r *Redis) retryBehindJava(o *Owner, expires time.Duration) time.Duration {
	if !o.Fair || r.withoutJava || expires >= 0 && expires < fairRecheck {
		return expires
	}
	return fairRecheck
}
