#include "agent/commands/thrashing.h"

#include <fcntl.h>
#include <stdlib.h>

#include "agent/commands/cgroups.h"
#include "agent/loop.h"
#include "base/clock.h"
#include "base/file.h"

#define LOOK_EVERY SECONDS(1)
#define LEAST_ROOM_FOR_CACHE MIB(2)

struct look {
	uint64_t limit_hits, kills;
	bool starved;
};

static struct source events;
static struct look last;
static int64_t look_at = NEVER;

/* `name` has the newline before it and the space after it. */
static uint64_t counter(const char *text, const char *name)
{
	const char *line = strstr(text, name);
	if (!line)
		return 0;
	return strtoull(line + strlen(name), NULL, 10);
}

static bool is_starved(void)
{
	scoped(buffer) max = { 0 }, current = { 0 }, stat = { 0 };
	struct error err;
	if (file_read(AT_FDCWD, COMMANDS_CGROUP "/memory.max", &max, &err) < 0)
		return false;
	if (file_read(AT_FDCWD, COMMANDS_CGROUP "/memory.current", &current, &err) < 0)
		return false;
	if (file_read(AT_FDCWD, COMMANDS_CGROUP "/memory.stat", &stat, &err) < 0)
		return false;
	uint64_t limit = strtoull(buffer_text(&max), NULL, 10); /* 0 if a user has lifted it */
	uint64_t used = strtoull(buffer_text(&current), NULL, 10);
	uint64_t cache = counter(buffer_text(&stat), "\nactive_file ") +
			 counter(buffer_text(&stat), "\ninactive_file ") +
			 counter(buffer_text(&stat), "\nslab_reclaimable ");
	return limit && limit + cache < used + LEAST_ROOM_FOR_CACHE;
}

/* Reading the descriptor also makes it wait for the next change. */
static struct look look(void)
{
	char text[256] = "";
	if (pread(events.fd, text, sizeof(text) - 1, 0) < 0)
		return last;
	return (struct look){ .limit_hits = counter(text, "\nmax "),
			      .kills = counter(text, "\noom_kill "),
			      .starved = is_starved() };
}

/* Any large file takes the commands to their limit, so a timer takes over from the events. */
static void limit_was_hit(struct source *source)
{
	loop_want(source, 0);
	last = look();
	look_at = deadline_in(LOOK_EVERY);
}

int thrashing_init(struct error *err)
{
	events.fd = open(COMMANDS_CGROUP "/memory.events", O_RDONLY | O_CLOEXEC);
	if (events.fd < 0)
		return error_sys(err, "watch the commands' memory");
	events.ready = limit_was_hit;
	last = look();
	loop_want(&events, EPOLLPRI);
	return 0;
}

/* The kernel chooses the one victim, and counts it in the victim's cgroup. */
static void call_oom_killer(void)
{
	struct error ignored;
	file_set(AT_FDCWD, "/proc/sysrq-trigger", &ignored, "f");
}

int64_t thrashing_run_timer(void)
{
	if (now_ms() < look_at)
		return look_at;
	struct look now = look();
	bool still_at_limit = now.limit_hits != last.limit_hits;
	if (still_at_limit && now.starved && last.starved && now.kills == last.kills)
		call_oom_killer();
	last = now;
	look_at = still_at_limit ? deadline_in(LOOK_EVERY) : NEVER;
	loop_want(&events, still_at_limit ? 0 : EPOLLPRI);
	return look_at;
}
