// Package list is a doubly linked list whose nodes are fields of its elements, so that every change takes constant time and no allocation.
package list

import "iter"

// List is empty at first. Only its methods may change Len.
type List[T any] struct {
	front, back *Node[T]
	Len         int
}

// Node is an element's part in one List.
type Node[T any] struct {
	prev, next *Node[T]
	element    *T // element is nil while the node is in no list.
}

// PushBack adds the element, whose node must be in no list.
func (ls *List[T]) PushBack(n *Node[T], element *T) { ls.insert(n, element, ls.back, nil) }

// PushFront is PushBack for the other end.
func (ls *List[T]) PushFront(n *Node[T], element *T) { ls.insert(n, element, nil, ls.front) }

func (ls *List[T]) insert(n *Node[T], element *T, prev, next *Node[T]) {
	*n = Node[T]{prev, next, element}
	*ls.after(prev), *ls.before(next) = n, n
	ls.Len++
}

// Remove does nothing if the node is in no list.
func (ls *List[T]) Remove(n *Node[T]) {
	if n.element != nil {
		*ls.after(n.prev), *ls.before(n.next) = n.next, n.prev
		*n = Node[T]{}
		ls.Len--
	}
}

func (ls *List[T]) after(n *Node[T]) **Node[T] {
	if n == nil {
		return &ls.front
	}
	return &n.next
}

func (ls *List[T]) before(n *Node[T]) **Node[T] {
	if n == nil {
		return &ls.back
	}
	return &n.prev
}

// First returns nil if the list is empty.
func (ls *List[T]) First() *T { return ls.front.get() }

// Last returns nil if the list is empty.
func (ls *List[T]) Last() *T { return ls.back.get() }

// Next returns the element after the node's, or nil.
func (n *Node[T]) Next() *T { return n.next.get() }

// Prev returns the element before the node's, or nil.
func (n *Node[T]) Prev() *T { return n.prev.get() }

func (n *Node[T]) get() *T {
	if n == nil {
		return nil
	}
	return n.element
}

// All allows the removal of the element that it has just yielded.
func (ls *List[T]) All() iter.Seq[*T] {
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

// Listed reports whether the node is in a list.
func (n *Node[T]) Listed() bool { return n.element != nil }
