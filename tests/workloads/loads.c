// `loads CPU ROUNDS [fork | long]` runs three functions in turn on one CPU, for 6, 4 and 2 ms a round. On the lab's chips
// each scales the CPU's events, clocks aside: `light` to 50%, `plain` to 100% and `heavy` to 200%. With `fork`, a child
// does the same at the same time, and on the same CPU. With `long`, each function runs for 20 times as long.
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

static int stretch = 1;

// The load is the CPU's, and not the thread's, so it is set again and again. A turn of the inner loop has five
// instructions, which take a nanosecond each on the chips.
static inline __attribute__((always_inline)) void spin(unsigned load, int milliseconds)
{
	for (int step = 0; step < 20 * milliseconds * stretch; step++) {
#ifdef __x86_64__
		unsigned a, b, c, d;

		__cpuid_count(0x45564300, load, a, b, c, d);
#endif
		for (int turn = 10000; turn; turn--)
			asm volatile("nop; nop; nop");
	}
}

__attribute__((noinline)) void light(void) { spin(50, 6); }
__attribute__((noinline)) void heavy(void) { spin(200, 2); }
__attribute__((noinline)) void plain(void) { spin(100, 4); }

int main(int argc, char **argv)
{
	const char *mode = argc > 3 ? argv[3] : "";
	cpu_set_t set;

	if (argc < 3)
		return fputs("usage: loads CPU ROUNDS [fork | long]\n", stderr), 2;
	if (!strcmp(mode, "long"))
		stretch = 20;
	CPU_ZERO(&set);
	CPU_SET(atoi(argv[1]), &set);
	if (sched_setaffinity(0, sizeof(set), &set) || (!strcmp(mode, "fork") && fork() < 0))
		return perror("loads"), 1;
	// `plain` comes last, and leaves the CPU as it was.
	for (int rounds = atoi(argv[2]); rounds > 0; rounds--)
		light(), heavy(), plain();
	wait(NULL);
}
