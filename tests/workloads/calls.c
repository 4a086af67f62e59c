// A function to probe: `calls N` calls `counted` N times itself, N times in a thread, and N times in a child.
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

long times;

__attribute__((noipa)) void counted(void)
{
	close(-1);
	__asm__ volatile("");
}

static void *call(void *unused)
{
	for (long i = 0; i < times; i++)
		counted();
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	pid_t child;

	times = argc > 1 ? atol(argv[1]) : 0;
	call(NULL);
	if (pthread_create(&thread, NULL, call, NULL) || pthread_join(thread, NULL) || (child = fork()) < 0)
		return 1;
	if (child == 0)
		call(NULL);
	else
		wait(NULL);
}
