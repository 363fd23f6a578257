#include "node/local/crash_logs.h"

#define CRASH_LOG_MAX KIB(16)

static struct crash_log *find(struct crash_logs *logs, const char *id)
{
	FOREACH(log, logs->ring)
		if (text_equal(log->id, id))
			return log;
	return NULL;
}

void crash_logs_add(struct crash_logs *logs, const struct vmm_process *vmm)
{
	struct crash_log *log = find(logs, vmm->id);
	if (!log)
		log = &logs->ring[logs->added++ % CRASH_LOGS_KEPT];
	text_copy(log->id, vmm->id);
	buffer_clear(&log->text);
	vmm_process_read_console(vmm, CRASH_LOG_MAX, &log->text);
}

int crash_logs_read(struct crash_logs *logs, const char *id, struct buffer *text, struct error *err)
{
	const struct crash_log *log = find(logs, id);
	if (!log)
		return error_set(err, ERR_CONFLICT,
				 "the sandbox is not running, and its console has not been kept");
	buffer_add(text, buffer_bytes(&log->text));
	return 0;
}
