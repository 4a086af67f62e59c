// Hardware events on the lab's chips, where a big core takes 2 cycles a nanosecond and a small one 1.
// tests/chips/c.sh runs this.
#define _GNU_SOURCE
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <time.h>

#include "check.h"

#define FOUR "{cycles,instructions,branches,branch-misses}:u"
#define THRICE(text) text "," text "," text

static evc_machine *live;
static evc_target *thread;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

static void move_to(int cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	assert(!sched_setaffinity(0, sizeof(cpus), &cpus));
}

static void spin(double nanoseconds)
{
	for (double end = now() + nanoseconds; now() < end;)
		;
}

static bool is_near(double value, double truth)
{
	bool holds = fabs(value - truth) < 0.05 * truth;

	if (!holds)
		fprintf(stderr, "%g is not near %g\n", value, truth);
	return holds;
}

// A read into an array lies between the reads by system calls around it. Returns whether it made no system call.
static bool is_bracketed_and_fast(evc_counters *counters, size_t len)
{
	evc_reading readings[16];
	evc_counts *before = counts_of(counters);

	OK(evc_counters_read_into(counters, len, readings));
	OK(evc_counters_read_into(counters, len, readings));
	evc_counts *after = counts_of(counters);
	for (size_t i = 0; i < len; i++) {
		const evc_count *low = count_at(before, i), *high = count_at(after, i);

		assert(low->raw <= readings[i].raw && readings[i].raw <= high->raw);
		assert(low->time_running <= readings[i].time_running && readings[i].time_running <= high->time_running);
		assert(readings[i].state == low->state || readings[i].state == high->state);
	}
	evc_counts_free(before), evc_counts_free(after);
	return evc_counters_was_fast(counters);
}

static void *read_as_a_stranger(void *counters)
{
	assert(!is_bracketed_and_fast(counters, 4));
	return NULL;
}

static void *read_and_free(void *counters)
{
	read_as_a_stranger(counters);
	evc_counters_free(counters);
	return NULL;
}

static void rdpmc_agrees_with_the_kernel(void)
{
	evc_counters *counters = started(live, FOUR, thread, EVC_OPEN_RDPMC | EVC_OPEN_STRICT);
	pthread_t stranger;
	int fast = 0;

	for (int round = 0; round < 12; round++) {
		move_to(round % 4);
		if (round == 4)
			OK(evc_counters_reset(counters));
		if (round == 8) {
			assert(!pthread_create(&stranger, NULL, read_as_a_stranger, counters) && !pthread_join(stranger, NULL));
			in_child(read_and_free, counters);
			OK(evc_counters_disable(counters));
			read_as_a_stranger(counters);
			OK(evc_counters_enable(counters));
		}
		fast += is_bracketed_and_fast(counters, 4);
	}
	assert(fast >= 10);
	evc_counters_free(counters);
}

static void *spin_on_cpu_2(void *unused)
{
	move_to(2);
	spin(10e6);
	return unused;
}

// The process spins 10 ms on CPU 0, and then a new thread does on CPU 2.
static void an_array_has_a_whole_process(bool is_hybrid)
{
	evc_target *process;
	evc_reading readings[2];
	pthread_t worker;

	OK(evc_target_process(0, &process));
	move_to(0);
	evc_counters *counters = started(live, "{cycles,instructions}", process, 0);
	OK(evc_counters_reset(counters));
	double start = now();
	spin(10e6);
	assert(!pthread_create(&worker, NULL, spin_on_cpu_2, NULL) && !pthread_join(worker, NULL));
	OK(evc_counters_read_into(counters, 2, readings));
	assert(readings[0].state == EVC_STATE_EXACT && is_near(readings[0].raw, 2 * (now() - start) + (is_hybrid ? 10e6 : 20e6)));
	assert(!is_bracketed_and_fast(counters, 2));
	evc_counters_free(counters), evc_target_free(process);
}

static void a_multiplexed_stretch_is_scaled_alone(void)
{
	const char *crowd = THRICE("{cycles," THRICE("branches") "}");
	evc_reading readings[12];
	evc_counts *stretch;

	move_to(0);
	evc_counters *counters = started(live, crowd, thread, EVC_OPEN_RDPMC);
	spin(30e6);
	double start = now();
	evc_counts *earlier = counts_of(counters);
	spin(50e6);
	double time = now() - start;
	evc_counts *later = counts_of(counters);
	OK(evc_counts_since(later, earlier, &stretch));
	for (size_t i = 0; i < 12; i += 4) {
		const evc_count *cycles = count_at(stretch, i);

		assert(cycles->state == EVC_STATE_ESTIMATED && cycles->raw < cycles->count && is_near(cycles->count, 2 * time));
	}
	is_bracketed_and_fast(counters, 12);
	OK(evc_counters_read_into(counters, 12, readings));
	assert(readings[0].state == EVC_STATE_ESTIMATED && readings[0].time_running < readings[0].time_enabled);
	evc_counters_free(counters);

	counters = started(live, crowd, thread, EVC_OPEN_RDPMC | EVC_OPEN_STRICT);
	spin(20e6);
	FAILS("counters", evc_counters_read_into(counters, 12, readings));
	evc_counters_free(counters);
	evc_counts_free(earlier), evc_counts_free(later), evc_counts_free(stretch);
}

// `work` starts up on CPU 3. Then it spins 20 ms on CPU 0, and 40 ms on CPU 2, which on a hybrid chip is a small core.
static void a_command_is_counted_where_it_ran(bool is_hybrid)
{
	const char *work[] = { "work", "3:20", "0:20", "2:40", NULL };
	evc_events *events = compiled(live, "cycles", 0);
	evc_counts *counts;

	move_to(3);
	OK(evc_run(events, NULL, work, EVC_OPEN_BY_CPU, NULL, &counts));
	assert(evc_counts_len(counts) == 4);
	for (size_t i = 0; i < 4; i++) {
		const evc_count *count = count_at(counts, i);

		SAME(count->core_type, !is_hybrid ? "" : count->cpu < 2 ? "cpu_core" : "cpu_atom");
		assert(count->written_index == 0 && !strcmp(count->written_name, "cycles") && count->state == EVC_STATE_EXACT);
		assert(count->cpu != 0 || is_near(count->count, 40e6));
		assert(count->cpu != 1 || count->count == 0);
		assert(count->cpu != 2 || is_near(count->count, is_hybrid ? 40e6 : 80e6));
	}
	evc_counts_free(counts);

	OK(evc_run(events, NULL, work, EVC_OPEN_BY_CORE_TYPE, NULL, &counts));
	assert(evc_counts_len(counts) == (is_hybrid ? 2 : 1));
	assert(!is_hybrid || (!strcmp(count_at(counts, 1)->core_type, "cpu_core") && is_near(count_at(counts, 1)->count, 40e6)));
	evc_counts_free(counts), evc_events_free(events);
}

// A metric counts each core type apart, and no part may pass for the whole.
static void a_core_types_part_says_so(void)
{
	evc_events *events;
	evc_counters *counters;

	move_to(0);
	OK(evc_compile_metrics(live, NULL, "per_cycle=instructions / cycles", thread, &events));
	OK(evc_open(events, thread, &counters));
	OK(evc_counters_enable(counters));
	spin(1e6);
	evc_counts *counts = counts_of(counters);
	assert(evc_counts_len(counts) == 4);
	for (size_t i = 0; i < 4; i++) {
		const evc_count *count = count_at(counts, i);

		assert(*count->core_type && strstr(count->name, count->core_type));
		assert((count->count > 0) == !strcmp(count->core_type, "cpu_core"));
	}
	evc_counts_free(counts), evc_counters_free(counters), evc_events_free(events);
}

// Every CPU is always busy, at 1.5 instructions a cycle or 0.75 on a small core. A package draws 50 W.
static void an_agent_sees_the_system(bool is_hybrid)
{
	const char *pause[] = { "sleep", "0.05", NULL };
	const evc_metric *metric;
	evc_target *system;
	evc_events *events;
	evc_counts *counts;
	int values = 0;

	OK(evc_target_system(NULL, NULL, &system));
	OK(evc_compile_metrics(live, NULL, "per_cycle=instructions / cycles", system, &events));
	OK(evc_run(events, system, pause, EVC_OPEN_BY_CPU, NULL, &counts));
	for (size_t i = 0; i < evc_counts_metrics_len(counts); i++, values++) {
		OK(evc_counts_metric(counts, i, &metric));
		assert(is_near(metric->value, is_hybrid && metric->cpu >= 2 ? 0.75 : 1.5));
	}
	assert(values == 4);
	evc_counts_free(counts), evc_events_free(events), evc_target_free(system);

	events = compiled(live, "cycles,power/energy-pkg/", 0);
	OK(evc_run(events, NULL, pause, 0, NULL, &counts));
	assert(!count_at(counts, 0)->is_system_wide && count_at(counts, 1)->is_system_wide && count_at(counts, 1)->value > 2);
	evc_counts_free(counts), evc_events_free(events);
}

static void a_fallback_keeps_the_written_name(void)
{
	evc_counters *counters = started(live, "cycles", thread, EVC_OPEN_RDPMC), *refused;
	evc_events *events = compiled(live, "cycles", 0);
	evc_counts *counts = counts_of(counters);

	SAME(count_at(counts, 0)->name, "cycles:u");
	SAME(count_at(counts, 0)->written_name, "cycles");
	assert(is_bracketed_and_fast(counters, 1) || is_bracketed_and_fast(counters, 1));
	FAILS("fallback", evc_open_with(events, thread, EVC_OPEN_STRICT, &refused));
	evc_counts_free(counts), evc_events_free(events), evc_counters_free(counters);
}

int main(int argc, char **argv)
{
	assert(argc == 2);
	bool is_hybrid = strstr(argv[1], "lake");

	OK(evc_machine_live(&live));
	OK(evc_target_thread(0, &thread));
	rdpmc_agrees_with_the_kernel();
	if (geteuid() == 0) {
		an_array_has_a_whole_process(is_hybrid);
		a_multiplexed_stretch_is_scaled_alone();
		a_command_is_counted_where_it_ran(is_hybrid);
		an_agent_sees_the_system(is_hybrid);
		if (is_hybrid)
			a_core_types_part_says_so();
	} else {
		a_fallback_keeps_the_written_name();
	}
	evc_target_free(thread), evc_machine_free(live);
	puts("all hold");
	return 0;
}
