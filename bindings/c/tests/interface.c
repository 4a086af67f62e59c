// Compiles, lists and counts, with valid and invalid arguments. Its argument is the path of machines/alderlake.json.
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <evc.h>
#include <linux/perf_event.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

static void events_outlive_their_machine(const char *snapshot)
{
	evc_machine *machine;
	evc_events *events;
	const evc_event *event;
	struct perf_event_attr attr;

	OK(evc_machine_snapshot(snapshot, &machine));
	OK(evc_compile(machine, "{cycles,instructions}:u,task-clock,duration_time", &events));
	evc_machine_free(machine);
	assert(evc_events_len(events) == 6 && strstr(evc_events_notes(events), "note: "));

	OK(evc_events_get(events, 0, &event));
	SAME(event->name, "cpu_atom/cycles/");
	SAME(event->pmu, "cpu_atom");
	assert(event->cpus_len == 8 && event->cpus[0] == 16 && event->cpus[7] == 23);
	OK(evc_events_attr(events, 0, sizeof(attr), &attr));
	assert(attr.type == PERF_TYPE_HARDWARE && attr.config == 8ull << 32 && attr.size == sizeof(attr));
	assert(attr.exclude_kernel && !attr.exclude_user);
	OK(evc_events_get(events, 3, &event));
	assert(event->leader == 2 && event->has_attr);
	OK(evc_events_get(events, 4, &event));
	assert(event->scale == 1e-6 && !strcmp(event->unit, "msec"));
	OK(evc_events_get(events, 5, &event));
	assert(!event->has_attr);
	FAILS("argument", evc_events_attr(events, 5, sizeof(attr), &attr));
	evc_events_free(events);
}

// AddressSanitizer catches a write past the end of the attr.
static void attrs_of_any_size(const evc_machine *machine)
{
	evc_events *events;

	OK(evc_compile(machine, "faults,software/config=2,config2=7/", &events));
	for (size_t size = 0; size <= 300; size++) {
		unsigned char *bytes = memset(malloc(size + !size), 0xff, size);
		uint32_t told;

		expect(evc_events_attr(events, 1, size, bytes), size < PERF_ATTR_SIZE_VER1 ? "unsupported" : NULL, __LINE__);
		assert(size == 0 || bytes[0] == (size < PERF_ATTR_SIZE_VER1 ? 0xff : PERF_TYPE_SOFTWARE));
		expect(evc_events_attr(events, 0, size, bytes), size < PERF_ATTR_SIZE_VER0 ? "unsupported" : NULL, __LINE__);
		if (size >= PERF_ATTR_SIZE_VER0) {
			memcpy(&told, bytes + 4, 4);
			assert(told == size && bytes[size - 1] == 0);
		}
		free(bytes);
	}
	evc_events_free(events);
}

static void errors_explain(const evc_machine *machine)
{
	evc_events *events = (evc_events *)machine;
	evc_machine *other;
	evc_error *error = evc_compile(machine, "faults,cylces", &events);
	size_t start, end;

	SAME(evc_error_kind(error), "unknown-event");
	assert(!events && evc_error_span(error, &start, &end) && start == 7 && end == 13);
	assert(strstr(evc_error_text(error), "did you mean `cycles`") && !evc_error_errno(error));
	evc_error_free(error);

	error = evc_machine_snapshot("/no/such/file", &other);
	assert(evc_error_errno(error) == ENOENT && !evc_error_span(error, &start, &end));
	evc_error_free(error);
	FAILS("file", evc_machine_snapshot("/dev/null", &other));
	FAILS("file", evc_machine_model("alderlak", &other));
	FAILS("syntax", evc_compile(machine, "{faults", &events));
	FAILS("unknown-event", evc_compile(machine, "INST_RETIRED:ANY_P", &events));
	OK(evc_compile_pfm(machine, "INST_RETIRED:ANY_P", &events));
	evc_events_free(events);
}

static void lists(const evc_machine *machine)
{
	evc_listing *listing;
	const evc_entry *entry;
	int has_retiring = 0;

	OK(evc_list(machine, "mem_load_retired.l3_miss", &listing));
	assert(evc_listing_len(listing) == 1 && evc_listing_notes(listing));
	OK(evc_listing_get(listing, 0, &entry));
	SAME(entry->expression, "cpu_core/mem_load_retired.l3_miss/");
	SAME(entry->source, "vendor");
	assert(strstr(entry->encoding, "event=0xd1") && strstr(entry->encoding, "umask=0x20"));
	FAILS("argument", evc_listing_get(listing, 1, &entry));
	evc_listing_free(listing);

	OK(evc_list_metrics(machine, &listing));
	for (size_t i = 0; i < evc_listing_len(listing); i++) {
		OK(evc_listing_get(listing, i, &entry));
		has_retiring |= !strcmp(entry->name, "tma_retiring") && !strcmp(entry->pmu, "cpu_core");
	}
	assert(has_retiring);
	evc_listing_free(listing);
}

// A small core has six general counters.
static void *checks(void *machine)
{
	evc_events *events;
	const evc_fit *fit;

#define ONE "cpu_atom/branches/"
	OK(evc_compile(machine, "{" ONE "," ONE "},{" ONE "," ONE "," ONE "," ONE "," ONE "," ONE "," ONE "}", &events));
	OK(evc_events_check(events, 1, &fit));
	assert(fit->verdict == EVC_VERDICT_FITS && fit->share > 0);
	OK(evc_events_check(events, 8, &fit));
	assert(fit->verdict == EVC_VERDICT_DOES_NOT_FIT && isnan(fit->share) && strstr(fit->reason, "counters"));
	FAILS("argument", evc_events_check(events, 9, &fit));
	evc_events_free(events);
	return NULL;
}

static void threads_share_a_machine(evc_machine *machine)
{
	pthread_t threads[4];

	for (int i = 0; i < 4; i++)
		assert(!pthread_create(&threads[i], NULL, checks, machine));
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
}

static evc_count first_count(evc_counters *counters)
{
	evc_counts *counts;
	const evc_count *count;

	OK(evc_counters_read(counters, &counts));
	assert(evc_counts_len(counts) == 1 && evc_counts_metrics_len(counts) == 0 && evc_counts_notes(counts));
	OK(evc_counts_get(counts, 0, &count));
	SAME(count->name, "faults:u");
	evc_count copy = *count;
	evc_counts_free(counts);
	return copy;
}

static void counts(const evc_machine *live, const evc_target *target)
{
	evc_events *events;
	evc_counters *counters;

	OK(evc_compile(live, "faults:u", &events));
	OK(evc_open(events, target, &counters));
	evc_events_free(events);
	evc_count count = first_count(counters);
	assert(count.state == EVC_STATE_NEVER_SCHEDULED && isnan(count.value));

	OK(evc_counters_enable(counters));
	touch_pages();
	OK(evc_counters_disable(counters));
	count = first_count(counters);
	assert(count.state == EVC_STATE_EXACT && count.count >= PAGES && count.count < 2 * PAGES);
	assert(count.value == count.count && count.time_running == count.time_enabled && count.time_running > 0);
	OK(evc_counters_reset(counters));
	assert(first_count(counters).count == 0);
	evc_counters_free(counters);
}

static void metrics(const evc_machine *live, const evc_target *target)
{
	evc_events *events;
	evc_counters *counters;
	evc_counts *counts;
	const evc_count *faults;
	const evc_metric *metric;

	FAILS("unknown-metric", evc_compile_metrics(live, "no_such_metric", NULL, target, &events));
	OK(evc_compile_metrics(live, NULL, "twice[x]=2 * faults:u\r\n\nnone=1 / (faults:u - faults:u)\n", target, &events));
	OK(evc_open(events, target, &counters));
	OK(evc_counters_enable(counters));
	touch_pages();
	OK(evc_counters_read(counters, &counts));
	assert(evc_counts_metrics_len(counts) == 2);
	OK(evc_counts_get(counts, 0, &faults));
	OK(evc_counts_metric(counts, 0, &metric));
	assert(metric->value == 2 * faults->value && metric->state == EVC_STATE_EXACT && !metric->problem);
	assert(!strcmp(metric->name, "twice") && !strcmp(metric->unit, "x") && !*metric->core_type);
	OK(evc_counts_metric(counts, 1, &metric));
	assert(isnan(metric->value) && metric->problem);
	FAILS("argument", evc_counts_metric(counts, 2, &metric));
	evc_counts_free(counts);
	evc_counters_free(counters);
	evc_events_free(events);
}

static void bad_arguments(const evc_machine *model, const evc_target *target)
{
	evc_machine *machine;
	evc_events *events, *other;
	evc_target *place;
	evc_counters *counters;
	evc_counts *counts;
	evc_listing *listing;
	const evc_event *event;
	const evc_fit *fit;
	const evc_entry *entry;
	const evc_count *count;
	const evc_metric *metric;
	struct perf_event_attr attr;

	OK(evc_compile(model, "faults", &events));
	FAILS("target", evc_open(events, target, &counters));
	FAILS("target", evc_target_system("3-1", NULL, &place));
	FAILS("target", evc_target_process(INT32_MAX, &place));
	evc_error *errors[] = {
		evc_machine_live(NULL), evc_machine_model(NULL, &machine), evc_machine_snapshot(NULL, &machine),
		evc_compile(NULL, "faults", &other), evc_compile(model, NULL, &other), evc_compile(model, "faults", NULL),
		evc_compile(model, "\xff", &other), evc_compile_metrics(NULL, "cpi", NULL, target, &other),
		evc_compile_metrics(model, "cpi", NULL, NULL, &other), evc_events_get(NULL, 0, &event),
		evc_events_get(events, SIZE_MAX, &event), evc_events_get(events, 0, NULL), evc_events_check(NULL, 0, &fit),
		evc_events_attr(NULL, 0, sizeof(attr), &attr), evc_events_attr(events, 1, sizeof(attr), &attr),
		evc_events_attr(events, 0, sizeof(attr), NULL), evc_events_attr(events, 0, SIZE_MAX, &attr),
		evc_list(NULL, "", &listing), evc_list_metrics(NULL, &listing), evc_listing_get(NULL, 0, &entry),
		evc_target_thread(-1, &place), evc_target_process(-1, &place), evc_target_system(NULL, NULL, NULL),
		evc_open(NULL, target, &counters), evc_open(events, NULL, &counters), evc_counters_enable(NULL),
		evc_counters_disable(NULL), evc_counters_reset(NULL), evc_counters_read(NULL, &counts),
		evc_counts_get(NULL, 0, &count), evc_counts_metric(NULL, 0, &metric),
	};
	for (size_t i = 0; i < sizeof(errors) / sizeof(*errors); i++)
		FAILS("argument", errors[i]);
	FAILS("syntax", evc_compile_metrics(model, NULL, NULL, target, &other));
	evc_events_free(events);

	assert(!evc_events_len(NULL) && !evc_listing_len(NULL) && !evc_counts_len(NULL) && !evc_counts_metrics_len(NULL));
	assert(!evc_events_notes(NULL) && !evc_listing_notes(NULL) && !evc_counts_notes(NULL));
	assert(!evc_error_kind(NULL) && !evc_error_text(NULL) && !evc_error_errno(NULL) && !evc_error_span(NULL, NULL, NULL));
	evc_machine_free(NULL), evc_events_free(NULL), evc_listing_free(NULL), evc_target_free(NULL);
	evc_counters_free(NULL), evc_counts_free(NULL), evc_error_free(NULL);
}

int main(int argc, char **argv)
{
	evc_machine *model, *live;
	evc_target *thread, *process;

	assert(argc == 2);
	OK(evc_machine_model("alderlake", &model));
	OK(evc_machine_live(&live));
	OK(evc_target_thread(0, &thread));
	OK(evc_target_process(0, &process));

	events_outlive_their_machine(argv[1]);
	attrs_of_any_size(model);
	errors_explain(model);
	lists(model);
	threads_share_a_machine(model);
	counts(live, thread);
	counts(live, process);
	metrics(live, thread);
	bad_arguments(model, thread);

	evc_target_free(process);
	evc_target_free(thread);
	evc_machine_free(live);
	evc_machine_free(model);
	puts("ok");
	return 0;
}
