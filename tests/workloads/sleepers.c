// `sleepers N` has N threads asleep in `readv` at once.
#include <pthread.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

static int ends[2];
static pthread_barrier_t started;

// Nothing else in the program calls `readv`.
static void *sleep_in_read(void *unused)
{
	char byte;

	pthread_barrier_wait(&started);
	return (void *)readv(ends[0], &(struct iovec){ &byte, 1 }, 1);
}

int main(int argc, char **argv)
{
	int count = argc > 1 ? atoi(argv[1]) : 1;
	pthread_t *threads = calloc(count, sizeof *threads);
	pthread_attr_t small;

	if (pipe(ends) || pthread_barrier_init(&started, NULL, count + 1))
		return 1;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 1 << 17);
	for (int i = 0; i < count; i++)
		if (pthread_create(&threads[i], &small, sleep_in_read, NULL))
			return 1;
	pthread_barrier_wait(&started);
	sleep(1);
	close(ends[1]);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}
