// Calls `add` 3 times, `put(int)` 5 times, `put(double)` 7 times and `twice<long>` 11 times.
static volatile long sink;

namespace shop {
struct Cart {
	__attribute__((noipa)) void add(int price) { sink = sink + price; }
	__attribute__((noipa)) void put(int) { sink = 1; }
	__attribute__((noipa)) void put(double) { sink = 2; }
};

template <class T> __attribute__((noipa)) T twice(T x) { return 2 * x; }
}

int main()
{
	shop::Cart cart;

	for (int i = 0; i < 11; i++) {
		if (i < 3)
			cart.add(i);
		if (i < 5)
			cart.put(i);
		if (i < 7)
			cart.put(0.5);
		sink = shop::twice<long>(i);
	}
}
