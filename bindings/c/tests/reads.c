// Reads and commands, with the running kernel's software events. It needs AddressSanitizer, to see allocations.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include "check.h"

int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t), void (*)(const volatile void *));

static evc_machine *live;
static evc_target *thread, *process;
static volatile size_t allocations;

static void note_allocation(const volatile void *memory, size_t size)
{
	(void)memory, (void)size;
	allocations++;
}

static void note_free(const volatile void *memory)
{
	(void)memory;
}

static bool is_about_pages(uint64_t faults)
{
	return faults >= PAGES && faults < 2 * PAGES;
}

static void assert_array_matches_counts(evc_counters *counters)
{
	evc_reading readings[8];
	evc_counts *counts = counts_of(counters);

	// The first read after a change gathers all evidence, and the second may take a shortcut.
	for (int round = 0; round < 2; round++) {
		OK(evc_counters_read_into(counters, 8, readings));
		for (size_t i = 0; i < evc_counts_len(counts); i++) {
			const evc_count *count = count_at(counts, i);

			assert(readings[i].raw == count->raw && readings[i].state == count->state);
			assert(readings[i].time_enabled == count->time_enabled && readings[i].time_running == count->time_running);
		}
	}
	evc_counts_free(counts);
}

static void an_array_has_what_counts_have(const char *expression, const evc_target *target, uint32_t flags)
{
	evc_events *events = compiled(live, expression, EVC_COMPILE_USER);
	evc_counters *counters;

	OK(evc_open_with(events, target, flags, &counters));
	assert_array_matches_counts(counters);
	for (int round = 0; round < 2; round++) {
		OK(evc_counters_enable(counters));
		touch_pages();
		OK(evc_counters_disable(counters));
		assert_array_matches_counts(counters);
		OK(evc_counters_reset(counters));
		assert_array_matches_counts(counters);
	}
	evc_counters_free(counters), evc_events_free(events);
}

static pthread_barrier_t turn;

static void *touch_pages_in_turn(void *unused)
{
	pthread_barrier_wait(&turn);
	touch_pages();
	return unused;
}

// One thread is older than the counters, one is younger, and a child process follows.
static void an_array_sums_all_tasks(void)
{
	pthread_t older, younger;
	evc_reading readings[2];

	assert(!pthread_barrier_init(&turn, NULL, 3) && !pthread_create(&older, NULL, touch_pages_in_turn, NULL));
	evc_counters *counters = started(live, "{task-clock,faults}:u", process, 0);
	assert(!pthread_create(&younger, NULL, touch_pages_in_turn, NULL));
	touch_pages_in_turn(NULL);
	assert(!pthread_join(older, NULL) && !pthread_join(younger, NULL) && system("exit") == 0);
	OK(evc_counters_disable(counters));
	assert_array_matches_counts(counters);
	OK(evc_counters_read_into(counters, 2, readings));
	assert(readings[1].raw >= 3 * PAGES && readings[1].state == EVC_STATE_EXACT);
	evc_counters_free(counters);
}

static void an_array_is_read_without_allocating(const evc_target *target, uint32_t flags)
{
	evc_counters *counters = started(live, "{task-clock,faults}:u,minor-faults:u", target, flags);
	evc_reading before[3], after[3];
	size_t known = allocations;

	OK(evc_counters_read_into(counters, 3, before));
	touch_pages();
	OK(evc_counters_read_into(counters, 3, after));
	assert(allocations == known && is_about_pages(after[1].raw - before[1].raw) && after[1].state == EVC_STATE_EXACT);
	assert(!evc_counters_was_fast(counters));
	evc_counts_free(counts_of(counters));
	assert(allocations > known);
	FAILS("argument", evc_counters_read_into(counters, 2, after));
	FAILS("argument", evc_counters_read_into(counters, 3, NULL));
	evc_counters_free(counters);
}

static void a_stretch_has_its_own_counts_and_metrics(void)
{
	evc_events *events;
	evc_counters *counters, *others = started(live, "faults:u", thread, 0);
	evc_counts *stretch, *foreign = counts_of(others);
	const evc_metric *metric;

	OK(evc_compile_metrics(live, NULL, "twice=2 * faults:u", thread, &events));
	OK(evc_open(events, thread, &counters));
	OK(evc_counters_enable(counters));
	touch_pages(), touch_pages();
	evc_counts *earlier = counts_of(counters);
	touch_pages();
	evc_counts *later = counts_of(counters);
	evc_counters_free(counters), evc_counters_free(others), evc_events_free(events);

	FAILS("target", evc_counts_since(earlier, later, &stretch));
	FAILS("target", evc_counts_since(later, foreign, &stretch));
	FAILS("argument", evc_counts_since(later, NULL, &stretch));
	OK(evc_counts_since(later, earlier, &stretch));
	const evc_count *faults = count_at(stretch, 0);
	assert(faults->raw >= PAGES && faults->raw == count_at(later, 0)->raw - count_at(earlier, 0)->raw);
	OK(evc_counts_metric(stretch, 0, &metric));
	assert(metric->value == 2.0 * faults->raw && metric->cpu == -1 && !metric->is_system_wide);
	assert(faults->cpu == -1 && !faults->is_system_wide && !*faults->core_type);
	evc_counts_free(earlier), evc_counts_free(later), evc_counts_free(stretch), evc_counts_free(foreign);
}

static void *count_own_faults(void *target)
{
	evc_counters *counters = started(live, "faults:u", target, 0);
	evc_reading faults;

	touch_pages();
	OK(evc_counters_read_into(counters, 1, &faults));
	assert(faults.raw >= PAGES);
	evc_counters_free(counters);
	return NULL;
}

static void zero_is_whoever_opens(void)
{
	pthread_t worker;

	assert(!pthread_create(&worker, NULL, count_own_faults, thread) && !pthread_join(worker, NULL));
	in_child(count_own_faults, thread);
	in_child(count_own_faults, process);
}

static void counts_by_cpu_say_where(void)
{
	cpu_set_t allowed, one;
	int cpu = sched_getcpu();
	evc_reading reading[1];

	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	assert(!sched_getaffinity(0, sizeof(allowed), &allowed) && !sched_setaffinity(0, sizeof(one), &one));
	evc_counters *counters = started(live, "task-clock:u,faults:u", thread, EVC_OPEN_BY_CPU);
	touch_pages();
	OK(evc_counters_disable(counters));
	assert(!sched_setaffinity(0, sizeof(allowed), &allowed));

	evc_counts *counts = counts_of(counters);
	size_t cpus = sysconf(_SC_NPROCESSORS_ONLN);
	assert(evc_counts_len(counts) == 2 * cpus);
	for (size_t i = cpus; i < 2 * cpus; i++) {
		const evc_count *count = count_at(counts, i);

		assert(count->written_index == 1 && !strcmp(count->written_name, "faults:u") && count->state == EVC_STATE_EXACT);
		assert(count->cpu == cpu ? is_about_pages(count->count) : count->count == 0);
	}
	FAILS("argument", evc_counters_read_into(counters, SIZE_MAX, reading));
	evc_counts_free(counts), evc_counters_free(counters);
}

// No context switch happens in user space, so that event has no count.
static void strict_mode_refuses_what_is_not_exact(void)
{
	evc_counters *exact = started(live, "faults:u", thread, EVC_OPEN_STRICT);
	evc_counters *idle = started(live, "faults:u,cs:u", thread, EVC_OPEN_STRICT);
	evc_reading readings[2];
	evc_counts *counts;

	evc_counts_free(counts_of(exact));
	OK(evc_counters_read_into(exact, 2, readings));
	FAILS("modifier", evc_counters_read(idle, &counts));
	FAILS("modifier", evc_counters_read_into(idle, 2, readings));
	evc_counters_free(exact), evc_counters_free(idle);
}

static void a_command_is_counted(void)
{
	evc_events *events = compiled(live, "faults:u,duration_time", 0);
	const char *failing[] = { "sh", "-c", "sleep 0.02; exit 3", NULL }, *missing[] = { "/no/such/program", NULL };
	evc_counts *counts;
	evc_counters *counters;
	int status;

	OK(evc_run(events, NULL, failing, EVC_OPEN_STRICT, &status, &counts));
	assert(WIFEXITED(status) && WEXITSTATUS(status) == 3);
	assert(count_at(counts, 0)->count > 20 && count_at(counts, 1)->count >= 20000000);
	evc_counts_free(counts);
	OK(evc_run(events, NULL, failing, EVC_OPEN_BY_CPU, NULL, &counts));
	assert(evc_counts_len(counts) == (size_t)sysconf(_SC_NPROCESSORS_ONLN) + 1 && count_at(counts, 0)->cpu >= 0);
	evc_counts_free(counts);

	evc_error *error = evc_run(events, NULL, missing, 0, &status, &counts);
	assert(evc_error_errno(error) == ENOENT && !counts);
	evc_error_free(error);
	FAILS("argument", evc_run(events, NULL, NULL, 0, &status, &counts));
	FAILS("argument", evc_run(events, NULL, missing + 1, 0, &status, &counts));
	FAILS("argument", evc_run(events, NULL, failing, EVC_OPEN_RDPMC, &status, &counts));
	FAILS("argument", evc_open_with(events, process, EVC_OPEN_RDPMC, &counters));
	FAILS("argument", evc_open_with(events, thread, EVC_COMPILE_USER, &counters));
	evc_events_free(events);
}

// Daemons often ignore SIGCHLD, and the kernel then reaps their children itself.
static void a_reaped_command_keeps_its_counts(void)
{
	evc_events *events = compiled(live, "faults:u", 0);
	const char *command[] = { "true", NULL };
	evc_counts *counts;
	int status;

	signal(SIGCHLD, SIG_IGN);
	OK(evc_run(events, NULL, command, 0, &status, &counts));
	signal(SIGCHLD, SIG_DFL);
	assert(status == -1 && count_at(counts, 0)->count > 20 && count_at(counts, 0)->state == EVC_STATE_EXACT);
	evc_counts_free(counts), evc_events_free(events);
}

int main(void)
{
	const char *expressions[] = { "{task-clock,faults},minor-faults", "faults,cs", "duration_time,faults,software/config=99/" };

	assert(__sanitizer_install_malloc_and_free_hooks(note_allocation, note_free));
	OK(evc_machine_live(&live));
	OK(evc_target_thread(0, &thread));
	OK(evc_target_process(0, &process));

	for (size_t i = 0; i < 3; i++) {
		an_array_has_what_counts_have(expressions[i], thread, 0);
		an_array_has_what_counts_have(expressions[i], thread, EVC_OPEN_RDPMC);
		an_array_has_what_counts_have(expressions[i], process, 0);
	}
	an_array_is_read_without_allocating(thread, 0);
	an_array_is_read_without_allocating(thread, EVC_OPEN_RDPMC);
	an_array_is_read_without_allocating(process, 0);
	an_array_sums_all_tasks();
	a_stretch_has_its_own_counts_and_metrics();
	zero_is_whoever_opens();
	counts_by_cpu_say_where();
	strict_mode_refuses_what_is_not_exact();
	a_command_is_counted();
	a_reaped_command_keeps_its_counts();

	evc_target_free(thread), evc_target_free(process), evc_machine_free(live);
	puts("ok");
	return 0;
}
