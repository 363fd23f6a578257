/* The two files of a recorded machine (wire/recording.h). All of it blocks. */
#pragma once

#include "node/storage/machine_files.h"
#include "wire/recording.h"

struct recording_sizes {
	uint64_t inputs, traffic;
};

/* Opens one of the files for appending, after cutting off a record that a crash has torn. */
int recording_open_to_append(const struct machine_files *files, const char *name,
			     struct error *err);

/* Stamps the record and appends it, unless that would make the inputs longer than `limit`. `sizes`
 * gets those of both files afterwards. */
int recording_append_input(const struct machine_files *files, struct input_record record,
			   uint64_t limit, struct recording_sizes *sizes, struct error *err);

/* Copies the source's files up to these sizes, and syncs them. A file that it lacks is left out. */
int recording_clone(const struct machine_files *files, const struct recording_sizes *sizes,
		    struct error *err);
