#include "launcher/usage.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "wire/fields.h"
#include "wire/launcher_protocol.h"

/* Reads a word of `text` as a number. Words are counted from 0, and a NULL text has only zeros. */
static uint64_t number_at(const char *text, int index)
{
	if (!text)
		return 0;
	for (int i = 0; i < index; i++) {
		text += strspn(text, " ");
		text += strcspn(text, " ");
	}
	return strtoull(text, NULL, 10);
}

int usage_describe(const struct cgroups *cgroups, const char *name, int proc, struct buffer *fields,
		   struct error *err)
{
	scoped(buffer) stat = { 0 }, devices = { 0 };
	struct cgroup_usage used;
	if (cgroup_measure(cgroups, name, &used, err) < 0)
		return -1;
	if (file_read(proc, "stat", &stat, err) < 0)
		return -1;
	if (file_read(proc, "net/dev", &devices, err) < 0)
		return -1;

	/* proc(5): user and system time follow the program's name, as the 12th and 13th word. */
	const char *times = strrchr(buffer_text(&stat), ')');
	uint64_t ticks = number_at(times, 12) + number_at(times, 13);
	const char *tap = text_after(strstr(buffer_text(&devices), CELL_TAP ":"), CELL_TAP ":");
	field_put_u64(fields, LF_CPU_USEC, ticks * 1000000 / (uint64_t)sysconf(_SC_CLK_TCK));
	field_put_u64(fields, LF_MEMORY_BYTES, used.memory_bytes);
	field_put_u64(fields, LF_TASKS, used.tasks);
	field_put_u64(fields, LF_GUEST_SENT, number_at(tap, 0));
	field_put_u64(fields, LF_GUEST_RECEIVED, number_at(tap, 8));
	return 0;
}
