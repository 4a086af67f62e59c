// libevc.a and the archive of neighbour.rs both work in one program.
#define _GNU_SOURCE
#include "check.h"

bool neighbour_catches_a_panic(void);

int main(void)
{
	evc_machine *live;
	evc_target *thread;

	OK(evc_machine_live(&live));
	OK(evc_target_thread(0, &thread));
	evc_counters *counters = started(live, "faults:u", thread, 0);
	assert(neighbour_catches_a_panic());
	touch_pages();
	evc_counts *counts = counts_of(counters);
	assert(count_at(counts, 0)->count >= PAGES);

	evc_counts_free(counts), evc_counters_free(counters), evc_target_free(thread), evc_machine_free(live);
	puts("ok");
	return 0;
}
