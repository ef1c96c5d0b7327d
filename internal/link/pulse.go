package link

import "time"

// Silent reports whether the Link has yet to connect, or has lately lost a call.
func (l *Link) Silent(key string) bool { return l.session.Load() == nil || l.troubled() }

// RTT returns the smallest recent round trip to the server of key, or 0 if it is unknown.
func (l *Link) RTT(key string) time.Duration { return 0 }
