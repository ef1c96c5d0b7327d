package engine

import "iter"

// list is a doubly linked list whose nodes are fields of its elements, so that every change takes constant time and no allocation.
type list[T any] struct {
	front, back *node[T]
	len         int
}

type node[T any] struct {
	prev, next *node[T]
	element    *T // element is nil while the node is in no list.
}

func (ls *list[T]) pushBack(n *node[T], element *T)  { ls.insert(n, element, ls.back, nil) }
func (ls *list[T]) pushFront(n *node[T], element *T) { ls.insert(n, element, nil, ls.front) }

func (ls *list[T]) insert(n *node[T], element *T, prev, next *node[T]) {
	*n = node[T]{prev, next, element}
	*ls.after(prev), *ls.before(next) = n, n
	ls.len++
}

// remove does nothing if the node is in no list.
func (ls *list[T]) remove(n *node[T]) {
	if n.element != nil {
		*ls.after(n.prev), *ls.before(n.next) = n.next, n.prev
		*n = node[T]{}
		ls.len--
	}
}

func (ls *list[T]) after(n *node[T]) **node[T] {
	if n == nil {
		return &ls.front
	}
	return &n.next
}

func (ls *list[T]) before(n *node[T]) **node[T] {
	if n == nil {
		return &ls.back
	}
	return &n.prev
}

// first and last return nil if the list is empty.
func (ls *list[T]) first() *T { return ls.front.get() }
func (ls *list[T]) last() *T  { return ls.back.get() }

func (n *node[T]) get() *T {
	if n == nil {
		return nil
	}
	return n.element
}

// all allows the removal of the element that it has just yielded.
func (ls *list[T]) all() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for n := ls.front; n != nil; {
			next := n.next
			if !yield(n.element) {
				return
			}
			n = next
		}
	}
}

// listed reports whether the node is in a list.
func (n *node[T]) listed() bool { return n.element != nil }
