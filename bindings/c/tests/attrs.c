// The flags of evc_compile_with, and what an attr holds. Expected fields are those of perf_event_open(2).
#define _GNU_SOURCE
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "check.h"

static struct perf_event_attr attr_at(const evc_events *events, size_t index)
{
	struct perf_event_attr attr;

	OK(evc_events_attr(events, index, sizeof(attr), &attr));
	return attr;
}

static const evc_event *event_at(const evc_events *events, size_t index)
{
	const evc_event *event;

	OK(evc_events_get(events, index, &event));
	return event;
}

static void events_lead_back_to_what_was_written(const evc_machine *hybrid)
{
	evc_events *events = compiled(hybrid, "{cycles,instructions/name=work/}:u,faults", 0);
	const char *names[] = { "cycles", "work", "cycles", "work", "faults" };
	const char *types[] = { "cpu_atom", "cpu_atom", "cpu_core", "cpu_core", "" };
	size_t written[] = { 0, 1, 0, 1, 2 };

	assert(evc_events_len(events) == 5);
	for (size_t i = 0; i < 5; i++) {
		SAME(event_at(events, i)->written_name, names[i]);
		SAME(event_at(events, i)->core_type, types[i]);
		assert(event_at(events, i)->written_index == written[i]);
	}
	evc_events_free(events);
}

static void a_default_level_yields_to_a_written_one(const evc_machine *server)
{
	const char *text = "cycles,cycles:k,faults,power/energy-pkg/,msr/tsc/";
	evc_events *user = compiled(server, text, EVC_COMPILE_USER), *kernel = compiled(server, text, EVC_COMPILE_KERNEL);
	evc_events *both = compiled(server, text, EVC_COMPILE_USER | EVC_COMPILE_KERNEL);
	evc_events *pfm = compiled(server, "INST_RETIRED:ANY_P,INST_RETIRED:ANY_P:k", EVC_COMPILE_PFM | EVC_COMPILE_USER);

	for (size_t i = 0; i < 5; i++) {
		bool takes_default = i == 0 || i == 2, is_written = i == 1;

		assert(attr_at(user, i).exclude_kernel == takes_default && attr_at(user, i).exclude_user == is_written);
		assert(attr_at(user, i).exclude_hv == (takes_default || is_written));
		assert(attr_at(kernel, i).exclude_user == (takes_default || is_written) && !attr_at(kernel, i).exclude_kernel);
		assert(attr_at(both, i).exclude_user == is_written && !attr_at(both, i).exclude_kernel);
	}
	assert(attr_at(pfm, 0).exclude_kernel && !attr_at(pfm, 1).exclude_kernel && attr_at(pfm, 1).exclude_user);
	assert(!*event_at(user, 0)->core_type);
	evc_events_free(user), evc_events_free(kernel), evc_events_free(both), evc_events_free(pfm);
}

static void leniency_leaves_events_out(const evc_machine *server)
{
	evc_events *events = compiled(server, "{cycles,cylces,instructions},no_such_pmu/x/", EVC_COMPILE_LENIENT);

	assert(evc_events_len(events) == 2 && event_at(events, 1)->leader == 0);
	SAME(event_at(events, 1)->written_name, "instructions");
	assert(strstr(evc_events_notes(events), "did you mean `cycles`") && strstr(evc_events_notes(events), "no_such_pmu"));
	assert(!strstr(evc_events_notes(events), "error"));
	evc_events_free(events);
	FAILS("unknown-event", evc_compile_with(server, "cylces", EVC_COMPILE_LENIENT, &events));
	FAILS("syntax", evc_compile_with(server, "{cycles", EVC_COMPILE_LENIENT, &events));
	FAILS("argument", evc_compile_with(server, "cycles", EVC_OPEN_STRICT, &events));
}

static void no_term_is_dropped_silently(const evc_machine *server)
{
	// Each has what its note must name, and whether a sampling attr leaves that out too.
	static const struct { const char *text, *named; bool is_never_held; } cases[] = {
		{ "cycles/call-graph=fp/", "`call-graph`", false }, { "cycles/branch_type=any/", "`branch_type`", false },
		{ "cycles/call-graph=fp,max-stack=5/", "`max-stack`", false }, { "cycles/overwrite/", "`overwrite`", false },
		{ "cycles/time=0/", "`time`", false }, { "{cycles,instructions}:S", "`:S`", false },
		{ "cycles:P", "`:P`", true }, { "{cycles,instructions}:W", "`:W`", true }, { "cycles/nr=5/", "`nr`", true },
		{ "cycles/percore/", "`percore`", true }, { "{cycles,instructions/inherit/}", "`inherit`", true },
	};
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		evc_events *counting = compiled(server, cases[i].text, 0);
		evc_events *sampling = compiled(server, cases[i].text, EVC_COMPILE_SAMPLING);

		assert(strstr(evc_events_notes(counting), cases[i].named));
		assert(!!strstr(evc_events_notes(sampling), cases[i].named) == cases[i].is_never_held);
		evc_events_free(counting), evc_events_free(sampling);
	}
	evc_events *events = compiled(server, "{cycles/inherit,period=1000/,instructions},faults/no-inherit/", 0);
	assert(attr_at(events, 0).inherit && attr_at(events, 1).inherit && !attr_at(events, 2).inherit);
	assert(attr_at(events, 0).sample_period == 1000 && !*evc_events_notes(events));
	evc_events_free(events);
}

static void a_sampling_attr_has_its_terms(const evc_machine *hybrid)
{
	const char *text = "{cycles/call-graph=fp,max-stack=5,period=9000,inherit/,instructions}:S,cpu_core/branches,branch_type=any/P";
	evc_events *events = compiled(hybrid, text, EVC_COMPILE_SAMPLING | EVC_COMPILE_USER);

	for (size_t leader = 0; leader < 4; leader += 2) {
		struct perf_event_attr attr = attr_at(events, leader), member = attr_at(events, leader + 1);

		assert(attr.sample_type & PERF_SAMPLE_CALLCHAIN && attr.sample_max_stack == 5 && attr.sample_period == 9000);
		assert(attr.sample_type & PERF_SAMPLE_READ && attr.read_format & PERF_FORMAT_GROUP && attr.inherit);
		assert(!attr.disabled && attr.exclude_kernel && member.sample_period == 0 && member.inherit);
		assert(event_at(events, leader + 1)->leader == leader);
	}
	struct perf_event_attr attr = attr_at(events, 4);
	assert(attr.sample_type & PERF_SAMPLE_BRANCH_STACK && attr.branch_sample_type & PERF_SAMPLE_BRANCH_ANY);
	assert(attr.precise_ip == 3 && attr.sample_period > 0 && !attr.inherit);
	evc_events_free(events);
	FAILS("unsupported", evc_compile_with(hybrid, "duration_time", EVC_COMPILE_SAMPLING, &events));
}

static int open_attr(struct perf_event_attr attr)
{
	return syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
}

static void the_kernel_samples_by_it(const evc_machine *live)
{
	evc_events *events = compiled(live, "faults/period=10,call-graph=fp/u", EVC_COMPILE_SAMPLING);
	size_t page = sysconf(_SC_PAGESIZE), samples = 0;
	int fd = open_attr(attr_at(events, 0));
	struct perf_event_mmap_page *ring = mmap(NULL, 17 * page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	assert(ring != MAP_FAILED);
	touch_pages();
	for (uint64_t at = 0, head = ring->data_head; at < head;) {
		const struct perf_event_header *record = (void *)((char *)ring + page + at);
		// The identifier, address, task, time and CPU come before the number of frames.
		samples += record->type == PERF_RECORD_SAMPLE && ((const uint64_t *)(record + 1))[5] >= 2;
		at += record->size;
	}
	assert(samples >= PAGES / 10 && samples < PAGES / 2);
	munmap(ring, 17 * page), close(fd), evc_events_free(events);
}

static volatile int calls;

__attribute__((noinline)) void probed(void)
{
	calls++;
}

static void a_probe_has_its_place(const evc_machine *live, const char *program)
{
	char text[4200];
	uint64_t hits;

	if (geteuid() != 0 || access("/sys/bus/event_source/devices/uprobe", F_OK) != 0) {
		puts("skipped: a uprobe needs root, and the kernel's uprobe PMU");
		return;
	}
	snprintf(text, sizeof(text), "uprobe/path='%s',symbol=probed,inherit/", program);
	evc_events *events = compiled(live, text, 0);
	assert(!attr_at(events, 0).inherit && strstr(evc_events_notes(events), "`inherit`"));
	int fd = open_attr(attr_at(events, 0));
	for (int i = 0; i < 7; i++)
		probed();
	assert(read(fd, &hits, sizeof(hits)) == sizeof(hits) && hits == 7);
	close(fd), evc_events_free(events);
}

int main(int argc, char **argv)
{
	evc_machine *hybrid, *server, *live;

	assert(argc == 1 && evc_version() == EVC_VERSION);
	OK(evc_machine_model("alderlake", &hybrid));
	OK(evc_machine_model("sapphirerapids", &server));
	OK(evc_machine_live(&live));

	events_lead_back_to_what_was_written(hybrid);
	a_default_level_yields_to_a_written_one(server);
	leniency_leaves_events_out(server);
	no_term_is_dropped_silently(server);
	a_sampling_attr_has_its_terms(hybrid);
	the_kernel_samples_by_it(live);
	a_probe_has_its_place(live, argv[0]);

	evc_machine_free(hybrid), evc_machine_free(server), evc_machine_free(live);
	puts("ok");
	return 0;
}
