package store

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
