// `p N` calls `f` N times, and prints a sum. With a second argument it first says "ready", and waits for a line of input.
// With -DMOVED, `f` is further into the file, and long instructions of another function are where it was.
#include <stdio.h>
#include <stdlib.h>

#ifdef MOVED
__attribute__((noipa)) long other(long x)
{
	volatile long a = 0x1111111111111111, b = 0x2222222222222222, c = 0x3333333333333333;

	return x + a + b - c;
}
#else
#define other(x) (x)
#endif

__attribute__((noipa)) long f(long x)
{
	return x + 1;
}

int main(int argc, char **argv)
{
	long sum = 0;

	if (argc > 2) {
		puts("ready");
		fflush(stdout);
		getchar();
	}
	for (long i = 0; i < atol(argv[1]); i++)
		sum = other(other(f(sum)));
	printf("%ld\n", sum);
}
