// `stores N` stores N times to address 0x10000000, where a breakpoint can count them without privileges.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

int main(int argc, char **argv)
{
	volatile long *cell;

	if (argc != 2)
		return fputs("usage: stores N\n", stderr), 2;
	cell = mmap((void *)0x10000000, sizeof(*cell), PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	if (cell == MAP_FAILED)
		return perror("stores"), 1;
	for (long left = atol(argv[1]); left > 0; left--)
		*cell = left;
}
