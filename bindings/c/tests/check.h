// What the test programs share. Each defines _GNU_SOURCE first.
#include <assert.h>
#include <evc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define OK(call) expect(call, NULL, __LINE__)
#define FAILS(kind, call) expect(call, kind, __LINE__)
#define SAME(a, b) assert(strcmp(a, b) == 0)

enum { PAGES = 100 };

static inline void expect(evc_error *error, const char *kind, int line)
{
	if (error ? !kind || strcmp(kind, evc_error_kind(error)) : kind != NULL) {
		fprintf(stderr, "line %d: %s\n", line, error ? evc_error_text(error) : "no error");
		exit(1);
	}
	evc_error_free(error);
}

static inline void touch_pages(void)
{
	size_t page = sysconf(_SC_PAGESIZE);
	char *memory = mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(memory, PAGES * page, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < PAGES; i++)
		memory[i * page] = 1;
	munmap(memory, PAGES * page);
}

static inline evc_events *compiled(const evc_machine *machine, const char *expression, uint32_t flags)
{
	evc_events *events;

	OK(evc_compile_with(machine, expression, flags, &events));
	return events;
}

// The counters are enabled.
static inline evc_counters *started(const evc_machine *live, const char *expression, const evc_target *target, uint32_t flags)
{
	evc_events *events = compiled(live, expression, 0);
	evc_counters *counters;

	OK(evc_open_with(events, target, flags, &counters));
	evc_events_free(events);
	OK(evc_counters_enable(counters));
	return counters;
}

static inline evc_counts *counts_of(evc_counters *counters)
{
	evc_counts *counts;

	OK(evc_counters_read(counters, &counts));
	return counts;
}

static inline const evc_count *count_at(const evc_counts *counts, size_t index)
{
	const evc_count *count;

	OK(evc_counts_get(counts, index, &count));
	return count;
}

// Runs `body` in a forked child, which must succeed.
static inline void in_child(void *(*body)(void *), void *argument)
{
	int status;

	fflush(NULL);
	pid_t child = fork();
	if (child == 0)
		body(argument), _exit(0);
	assert(waitpid(child, &status, 0) == child && status == 0);
}
