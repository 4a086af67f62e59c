// Functions whose calls a probe may not see. `p N` calls each N times, and `deep` recursively.
// It is compiled twice, once with -DOTHER, and the two are linked.
#include <stdlib.h>

static volatile long sink;

#ifdef OTHER
__attribute__((noipa)) static void twin(void)
{
	sink += 2;
}

void call_static_twin(void)
{
	twin();
}
#else
void call_static_twin(void);

__attribute__((noipa)) void twin(void)
{
	sink++;
}

void inlined(void)
{
	sink += 3;
}

__attribute__((noipa)) void deep(long depth)
{
	if (depth > 1)
		deep(depth - 1);
	sink++;
}

#ifdef __x86_64__
void locked(volatile long *word);
__asm__(".pushsection .text\n.globl locked\n.type locked, @function\n"
	"locked: lock incq (%rdi)\nret\n.size locked, . - locked\n.popsection");
#else
#define locked(word)
#endif

int main(int argc, char **argv)
{
	long times = atol(argv[1]);

	for (long i = 0; i < times; i++) {
		twin();
		call_static_twin();
		inlined();
		locked(&sink);
	}
	deep(times);
}
#endif
