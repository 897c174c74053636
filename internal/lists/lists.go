// Package lists filters, counts and orders slices, where the standard library has no call for it.
//
// This package runs inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.
package lists

// Filter returns the items that match, in a slice of their own.
func Filter[T any](items []T, matches func(T) bool) (matching []T) {
	for _, item := range items {
		if matches(item) {
			matching = append(matching, item)
		}
	}
	return matching
}

// GroupBy returns the items that have each key, in their order.
func GroupBy[T any, K comparable](items []T, keyOf func(T) K) map[K][]T {
	groups := map[K][]T{}
	for _, item := range items {
		key := keyOf(item)
		groups[key] = append(groups[key], item)
	}
	return groups
}

// SetOf returns a map that is true for the items.
func SetOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

// Count returns how many items match.
func Count[T any](items []T, matches func(T) bool) int {
	count := 0
	for _, item := range items {
		if matches(item) {
			count++
		}
	}
	return count
}

// FalseFirst orders false before true.
func FalseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
