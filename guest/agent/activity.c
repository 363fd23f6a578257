#include "agent/activity.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/fanotify.h>

#include "agent/commands/cgroups.h"
#include "agent/link.h"
#include "agent/system/boot.h"
#include "base/file.h"
#include "wire/agent_protocol.h"
#include "wire/fields.h"

#define CHANGES (FAN_MODIFY | FAN_ATTRIB | FAN_CREATE | FAN_DELETE | FAN_MOVE | FAN_ONDIR)
#define READS_MAX 64 /* a writer must not keep the agent here */

static int changes = -1;

/* Watching costs every write a little, so it begins only when the daemon first asks. Nothing reads
 * the queue between its questions, and the kernel bounds that. */
static int watch_disk(void)
{
	if (changes >= 0)
		return 0;
	auto_fd int group = fanotify_init(
		FAN_CLASS_NOTIF | FAN_REPORT_FID | FAN_NONBLOCK | FAN_CLOEXEC, O_RDONLY);
	if (group < 0)
		return -1;
	if (fanotify_mark(group, FAN_MARK_ADD | FAN_MARK_FILESYSTEM, CHANGES, disk_folder(), NULL) <
	    0)
		return -1;
	changes = fd_take(&group);
	return 0;
}

static bool take_changes(void)
{
	static uint8_t events[KIB(32)];
	int reads = 0;
	while (reads < READS_MAX && read(changes, events, sizeof(events)) > 0)
		reads++;
	return reads > 0;
}

static uint64_t busy_ms(void)
{
	scoped(buffer) statistics = { 0 };
	struct error err;
	if (file_read(AT_FDCWD, COMMANDS_CGROUP "/cpu.stat", &statistics, &err) < 0)
		return 0;
	const char *usage = text_after(buffer_text(&statistics), "usage_usec ");
	return usage ? strtoull(usage, NULL, 10) / 1000 : 0;
}

void activity_request(uint32_t tag, struct bytes request)
{
	if (watch_disk() < 0) {
		link_fail(tag, STEP_OTHER, errno);
		return;
	}
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, AF_HAS_CHANGED, take_changes());
	field_put_u64(&fields, AF_BUSY_MS, busy_ms());
	link_reply(tag, &fields);
}
