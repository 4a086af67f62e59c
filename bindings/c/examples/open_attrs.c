// Has evc encode events, and opens them itself, as a user of libpfm4 would.
//
//   cc open_attrs.c $(pkg-config --cflags --libs evc) && ./a.out '{cycles,instructions}:u'
#define _GNU_SOURCE
#include <evc.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static void check(evc_error *error)
{
	if (error) {
		fprintf(stderr, "%s\n", evc_error_text(error));
		evc_error_free(error);
		exit(1);
	}
}

static void work(void)
{
	enum { SIZE = 1 << 22 };
	volatile char *memory = malloc(SIZE);

	for (int i = 0; memory && i < SIZE; i += 64)
		memory[i] = 1;
	free((char *)memory);
}

int main(int argc, char **argv)
{
	evc_machine *machine;
	evc_events *events;
	const evc_event *event;

	check(evc_machine_live(&machine));
	check(evc_compile(machine, argc > 1 ? argv[1] : "{task-clock,faults}:u", &events));
	fputs(evc_events_notes(events), stderr);

	// One name can stand for several events, as `cycles` does on a hybrid machine.
	size_t len = evc_events_len(events);
	int *fds = calloc(len, sizeof(*fds));
	if (!fds)
		return perror("calloc"), 1;
	for (size_t i = 0; i < len; i++) {
		struct perf_event_attr attr;

		check(evc_events_get(events, i, &event));
		check(evc_events_attr(events, i, sizeof(attr), &attr));
		attr.disabled = event->leader == i;
		attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
		fds[i] = syscall(SYS_perf_event_open, &attr, 0, -1, event->leader == i ? -1 : fds[event->leader], 0);
		if (fds[i] < 0)
			perror(event->name), exit(1);
	}

	for (size_t i = 0; i < len; i++)
		ioctl(fds[i], PERF_EVENT_IOC_ENABLE, 0);
	work();

	for (size_t i = 0; i < len; i++) {
		struct { uint64_t count, enabled, running; } answer;

		check(evc_events_get(events, i, &event));
		if (read(fds[i], &answer, sizeof(answer)) != sizeof(answer))
			perror(event->name), exit(1);
		printf("%16.2f %-5s %s, for %" PRIu64 " of %" PRIu64 " ns\n", answer.count * event->scale, event->unit,
		       event->name, answer.running, answer.enabled);
	}

	for (size_t i = 0; i < len; i++)
		close(fds[i]);
	free(fds);
	evc_events_free(events);
	evc_machine_free(machine);
	return 0;
}
