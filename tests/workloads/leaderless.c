// `leaderless` ends its main thread at once, while a second thread sleeps for 300 ms. The process is then alive, although
// the task that was started has gone and its events' times stand still, as they do for a moment in every exit.
#include <pthread.h>
#include <unistd.h>

static void *nap(void *unused)
{
	usleep(300000);
	return unused;
}

int main(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, nap, NULL))
		return 1;
	pthread_exit(NULL);
}
