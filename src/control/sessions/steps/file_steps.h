/* Makes a step of each request that changes a sandbox's files through an API. */
#pragma once

#include "control/history/history.h"
#include "control/sandboxes/recording/inputs.h"
#include "control/sandboxes/sandboxes.h"

/* For one conversation with a file service. With `sandboxes` NULL it makes no steps. */
struct file_steps {
	struct sandboxes *sandboxes;
	char sandbox_id[ID_SIZE], key_id[ID_SIZE];
	struct step step; /* of the request under way; its number is 0 if there is none */
	struct input_log inputs;
	uint64_t data_bytes;
};

/* For whole records that are about to be sent. They must not be if this fails. */
int file_steps_note_sent(struct file_steps *steps, struct bytes records, struct error *err);

/* For the end of the service's answer. `failure` is NULL after a success. */
void file_steps_end(struct file_steps *steps, const struct error *failure);
void file_steps_clear(struct file_steps *steps); /* a request under way was interrupted */
