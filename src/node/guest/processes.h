/* The process calls of node_ops, which node/node.h describes. Each is put to the guest's agent,
 * and the answer is checked. `link` is NULL for a sandbox that has no VMM. */
#pragma once

#include "node/guest/link.h"
#include "node/node.h"

/* Returns once the image's init, if it has one, has brought the system up. It is safe to repeat. */
int guest_start_init(struct guest_link *link, struct error *err);

int guest_process_spawn(struct guest_link *link, const char *process,
			const struct process_spec *spec, uint32_t *pid, struct error *err);
int guest_process_read(struct guest_link *link, const char *process, uint64_t after,
		       int64_t deadline, struct process_output *output, struct error *err);
void guest_process_detach(struct guest_link *link, const char *process);
int guest_process_write(struct guest_link *link, const char *process,
			const struct process_input *input, uint64_t *written_in_all,
			struct error *err);
int guest_process_resize(struct guest_link *link, const char *process, struct terminal_size size,
			 struct error *err);
int guest_process_signal(struct guest_link *link, const char *process, int number, bool whole_tree,
			 struct error *err);
int guest_process_list(struct guest_link *link, const char *process, struct process_list *list,
		       struct error *err); /* all of them, if `process` is NULL */
int guest_recall_usage(struct guest_link *link, struct usage_history *history, struct error *err);

int guest_read_activity(struct guest_link *link, struct guest_activity *activity,
			struct error *err);
