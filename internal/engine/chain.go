package engine

import "iter"

// chain is a list whose links are fields of its elements, so that every change takes constant time and no allocation.
type chain[T any] struct {
	front, back *link[T]
	len         int
}

type link[T any] struct {
	prev, next *link[T]
	element    *T // nil while the link is in no chain
}

func (c *chain[T]) pushBack(l *link[T], element *T)  { c.insert(l, element, c.back, nil) }
func (c *chain[T]) pushFront(l *link[T], element *T) { c.insert(l, element, nil, c.front) }

func (c *chain[T]) insert(l *link[T], element *T, prev, next *link[T]) {
	*l = link[T]{prev, next, element}
	*c.after(prev), *c.before(next) = l, l
	c.len++
}

// remove does nothing if the link is in no chain.
func (c *chain[T]) remove(l *link[T]) {
	if l.element != nil {
		*c.after(l.prev), *c.before(l.next) = l.next, l.prev
		*l = link[T]{}
		c.len--
	}
}

func (c *chain[T]) after(l *link[T]) **link[T] {
	if l == nil {
		return &c.front
	}
	return &l.next
}

func (c *chain[T]) before(l *link[T]) **link[T] {
	if l == nil {
		return &c.back
	}
	return &l.prev
}

// first and last return nil if the chain is empty.
func (c *chain[T]) first() *T { return c.front.get() }
func (c *chain[T]) last() *T  { return c.back.get() }

func (l *link[T]) get() *T {
	if l == nil {
		return nil
	}
	return l.element
}

// all allows the removal of the element that it has just yielded.
func (c *chain[T]) all() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for l := c.front; l != nil; {
			next := l.next
			if !yield(l.element) {
				return
			}
			l = next
		}
	}
}
