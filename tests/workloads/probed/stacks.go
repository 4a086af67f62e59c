// Calls three functions 1,000 times each, recursively, so that the stack grows. Their frames need three kinds of check.
package main

//go:noinline
func small(depth int) int {
	if depth == 1 {
		return 1
	}
	return small(depth-1) + 1
}

//go:noinline
func medium(depth int) int {
	var frame [100]int
	frame[depth%100] = 1
	if depth == 1 {
		return 1
	}
	return medium(depth-1) + frame[depth%7]
}

//go:noinline
func large(depth int) int {
	var frame [1000]int
	frame[depth%1000] = 1
	if depth == 1 {
		return 1
	}
	return large(depth-1) + frame[depth%7]
}

func main() {
	println(small(1000) + medium(1000) + large(1000))
}
