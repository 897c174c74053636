package spec

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// numberedRelease is a version, with GKE's build or the date of an EKS image. A commit has no order.
var numberedRelease = regexp.MustCompile(`^v?(\d+(?:\.\d+)+)(?:-gke\.(\d+)|-(\d{8})$)?`)

// Lowers reports whether a release is below another, as far as both are exact. Under one
// version it compares the pins, which EKS has for Amazon's images.
func Lowers(from, to Release) bool {
	if order := compareNumbered(to.Version, from.Version); order != 0 {
		return order < 0
	}
	return compareNumbered(to.Pin, from.Pin) < 0
}

func compareNumbered(a, b string) int {
	first, second := numbersOf(a), numbersOf(b)
	shared := min(len(first), len(second))
	return slices.Compare(first[:shared], second[:shared])
}

func numbersOf(name string) (numbers []int) {
	match := numberedRelease.FindStringSubmatch(name)
	if match == nil {
		return nil
	}
	for _, part := range append(strings.Split(match[1], "."), match[2]+match[3]) {
		if number, err := strconv.Atoi(part); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}
