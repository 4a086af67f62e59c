// What it costs to read a group of counters in each way, beside a plain read(2).
//
//   cc -O2 read_cost.c $(pkg-config --cflags --libs evc) && ./a.out '{cycles,instructions}:u'
//
// A second argument, such as `rdpmc`, chooses one of the ways.
#define _GNU_SOURCE
#include <evc.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MOST_EVENTS = 32, BATCHES = 20, READS = 100 };

static const char *chosen_way;
static evc_counters *counters;
static int fds[MOST_EVENTS], leaders[MOST_EVENTS], leaders_len;

static void check(evc_error *error)
{
	if (error) {
		fprintf(stderr, "%s\n", evc_error_text(error));
		evc_error_free(error);
		exit(1);
	}
}

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

// Prints the time of one read, in the quickest of several batches.
static inline void report(const char *name, void (*read_once)(void))
{
	long long least = LLONG_MAX;

	if (chosen_way && strcmp(chosen_way, name))
		return;
	for (int batch = 0; batch < BATCHES; batch++) {
		long long start = now();

		for (int i = 0; i < READS; i++)
			read_once();
		long long time = (now() - start) / READS;
		least = time < least ? time : least;
	}
	printf("%s: %lld ns\n", name, least);
}

static void read_descriptors(void)
{
	uint64_t answer[3 + MOST_EVENTS];

	for (int i = 0; i < leaders_len; i++)
		if (read(leaders[i], answer, sizeof(answer)) < 0)
			perror("read"), exit(1);
}

static void read_array(void)
{
	evc_reading readings[MOST_EVENTS];

	check(evc_counters_read_into(counters, MOST_EVENTS, readings));
}

static void read_counts(void)
{
	evc_counts *counts;

	check(evc_counters_read(counters, &counts));
	evc_counts_free(counts);
}

static void report_plain_reads(const evc_events *events)
{
	size_t len = evc_events_len(events);

	if (len > MOST_EVENTS)
		fputs("too many events\n", stderr), exit(1);
	for (size_t i = 0; i < len; i++) {
		const evc_event *event;
		struct perf_event_attr attr;

		check(evc_events_get(events, i, &event));
		check(evc_events_attr(events, i, sizeof(attr), &attr));
		attr.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
		fds[i] = syscall(SYS_perf_event_open, &attr, 0, -1, event->leader == i ? -1 : fds[event->leader], 0);
		if (fds[i] < 0)
			perror(event->name), exit(1);
		if (event->leader == i)
			leaders[leaders_len++] = fds[i];
	}
	report("read", read_descriptors);
	for (size_t i = 0; i < len; i++)
		close(fds[i]);
}

static void start(const evc_events *events, const evc_target *target, uint32_t flags)
{
	evc_counters_free(counters);
	check(evc_open_with(events, target, flags, &counters));
	check(evc_counters_enable(counters));
}

int main(int argc, char **argv)
{
	evc_machine *machine;
	evc_events *events;
	evc_target *thread, *process;

	chosen_way = argc > 2 ? argv[2] : NULL;
	check(evc_machine_live(&machine));
	check(evc_compile(machine, argc > 1 ? argv[1] : "{cycles,instructions,branches,branch-misses}:u", &events));
	check(evc_target_thread(0, &thread));
	check(evc_target_process(0, &process));
	report_plain_reads(events);

	start(events, thread, EVC_OPEN_RDPMC);
	report("rdpmc", read_array);
	if (!evc_counters_was_fast(counters) && (!chosen_way || !strcmp(chosen_way, "rdpmc")))
		fputs("note: here these events cannot be read without a system call\n", stderr);
	start(events, thread, 0);
	report("thread", read_array);
	report("counts", read_counts);
	start(events, process, 0);
	report("process", read_array);

	evc_counters_free(counters);
	evc_target_free(process);
	evc_target_free(thread);
	evc_events_free(events);
	evc_machine_free(machine);
	return 0;
}
