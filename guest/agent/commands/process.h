/* The commands of this guest, from their start until their record expires. A function that takes
 * a tag answers that request, at once or later. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

struct process;

int processes_init(struct error *err);
int64_t processes_run_timers(void); /* does what is due; returns when to call again */
void processes_forget_requests(void);
void processes_note_presence(bool daemon_is_there);
void processes_describe(uint32_t tag);

void process_start(uint32_t tag, struct bytes request);
struct process *process_find(const char *id);

void process_read(struct process *process, uint32_t tag, struct bytes request);
void process_detach(struct process *process, uint32_t tag, struct bytes request);
void process_input(struct process *process, uint32_t tag, struct bytes request);
void process_resize(struct process *process, uint32_t tag, struct bytes request);
void process_signal(struct process *process, uint32_t tag, struct bytes request);
void process_describe(struct process *process, uint32_t tag, struct bytes request);
