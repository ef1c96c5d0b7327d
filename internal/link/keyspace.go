package link

// OneKeyspace reports whether one script is known to see every key, so that a call may span slots. It never blocks.
func (l *Link) OneKeyspace() bool { return false }
