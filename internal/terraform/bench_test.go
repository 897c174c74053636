package terraform

import (
	"fmt"
	"testing"
)

func BenchmarkInit(b *testing.B) {
	for _, shape := range []string{"one cluster", "many accounts"} {
		for _, size := range []int{3000, 30_000} {
			var groups []string
			for i := range size {
				account := 0
				if shape == "many accounts" {
					account = i
				}
				groups = append(groups, eksGroup(fmt.Sprintf("%012d", account), fmt.Sprint("g", i)))
			}
			state := rawState(groups...)
			b.Run(fmt.Sprint(shape, "/", size), func(b *testing.B) {
				for b.Loop() {
					if _, err := render(state); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
