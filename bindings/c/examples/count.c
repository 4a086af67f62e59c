// Counts a piece of this program.
//
//   cc count.c $(pkg-config --cflags --libs evc) && ./a.out '{cycles,instructions}:u'
#include <evc.h>
#include <stdio.h>
#include <stdlib.h>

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

static void print(const evc_count *count)
{
	switch (count->state) {
	case EVC_STATE_EXACT:
		printf("%s: %.2f %s\n", count->name, count->value, count->unit);
		break;
	case EVC_STATE_ESTIMATED:
		printf("%s: about %.2f %s\n", count->name, count->value, count->unit);
		break;
	case EVC_STATE_PARTIAL:
		printf("%s: at least %.2f %s\n", count->name, count->value, count->unit);
		break;
	default:
		printf("%s: not counted\n", count->name);
	}
}

int main(int argc, char **argv)
{
	evc_machine *machine;
	evc_events *events;
	evc_target *target;
	evc_counters *counters;
	evc_counts *counts;

	check(evc_machine_live(&machine));
	check(evc_compile(machine, argc > 1 ? argv[1] : "{task-clock,faults}:u", &events));
	fputs(evc_events_notes(events), stderr);
	check(evc_target_process(0, &target));
	check(evc_open(events, target, &counters));

	check(evc_counters_enable(counters));
	work();
	check(evc_counters_disable(counters));

	check(evc_counters_read(counters, &counts));
	for (size_t i = 0; i < evc_counts_len(counts); i++) {
		const evc_count *count;

		check(evc_counts_get(counts, i, &count));
		print(count);
	}
	fputs(evc_counts_notes(counts), stderr);

	evc_counts_free(counts);
	evc_counters_free(counters);
	evc_target_free(target);
	evc_events_free(events);
	evc_machine_free(machine);
	return 0;
}
