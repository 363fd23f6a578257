#include "node/machine/recording.h"

struct append_job {
	struct machine_files files;
	const struct input_record *record;
	uint64_t limit;
	struct recording_sizes *sizes;
};

static int append(void *arg, struct error *err)
{
	const struct append_job *job = arg;
	return recording_append_input(&job->files, *job->record, job->limit, job->sizes, err);
}

/* Without a VMM only the sandbox's runner adds records, one at a time. */
int machine_record_input(struct machine *machine, const struct input_record *record, uint64_t limit,
			 struct recording_sizes *sizes, struct error *err)
{
	struct append_job job = { files_of(machine->id), record, limit, sizes };
	if (!machine->instance)
		return fiber_offload(append, &job, err);
	owned(instance) instance = instance_hold(machine->instance);
	HOLD_SEMAPHORE(&instance->recording);
	return fiber_offload(append, &job, err);
}
