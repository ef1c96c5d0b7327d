package watchdog

// schedule is a heap of leases, the first due on top.
type schedule[T any] []*Lease[T]

func (s schedule[T]) Len() int           { return len(s) }
func (s schedule[T]) Less(i, j int) bool { return s[i].due.Before(s[j].due) }

func (s schedule[T]) Swap(i, j int) {
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (s *schedule[T]) Push(x any) {
	l := x.(*Lease[T])
	l.index = len(*s)
	*s = append(*s, l)
}

func (s *schedule[T]) Pop() any {
	last := len(*s) - 1
	l := (*s)[last]
	(*s)[last], l.index = nil, -1
	*s = (*s)[:last]
	return l
}
