#include "agent/usage.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/statvfs.h>

#include "agent/link.h"
#include "base/clock.h"
#include "base/file.h"
#include "wire/fields.h"

#define SAMPLED_EVERY SECONDS(5)

static struct usage_sample samples[AGENT_SAMPLES_MAX];
static size_t taken;
static int64_t taken_at;

static uint64_t meminfo_bytes(const struct buffer *meminfo, const char *name)
{
	const char *line = strstr(buffer_text(meminfo), name);
	if (!line)
		return 0;
	return KIB(strtoull(line + strlen(name), NULL, 10));
}

/* The processors' busy time since the last call, in hundredths of a per cent of all processors. */
static uint64_t processor_share(void)
{
	static uint64_t last_busy, last_all;
	scoped(buffer) stat = { 0 };
	struct error ignored;
	if (file_read(AT_FDCWD, "/proc/stat", &stat, &ignored) < 0)
		return 0;
	if (!text_after(buffer_text(&stat), "cpu"))
		return 0;
	enum { IDLE = 3, WAITING = 4, COLUMNS = 8 };
	uint64_t busy = 0, all = 0;
	char *at = (char *)stat.at + strlen("cpu");
	for (int column = 0; column < COLUMNS; column++) {
		uint64_t ticks = strtoull(at, &at, 10);
		all += ticks;
		if (column != IDLE && column != WAITING)
			busy += ticks;
	}
	uint64_t share = all > last_all ? 10000 * (busy - last_busy) / (all - last_all) : 0;
	last_busy = busy;
	last_all = all;
	return share;
}

static void take_sample(void)
{
	scoped(buffer) meminfo = { 0 };
	struct statvfs disk = { 0 };
	struct error ignored;
	file_read(AT_FDCWD, "/proc/meminfo", &meminfo, &ignored);
	statvfs("/", &disk);
	uint64_t memory = meminfo_bytes(&meminfo, "MemTotal:");
	taken_at = now_ms();
	samples[taken++ % COUNT(samples)] = (struct usage_sample){
		.time_ms = (uint64_t)wall_ms(),
		.processor_share = processor_share(),
		.memory = memory,
		.memory_used = memory - meminfo_bytes(&meminfo, "MemAvailable:"),
		.memory_cached = meminfo_bytes(&meminfo, "\nCached:"),
		.disk = disk.f_blocks * disk.f_frsize,
		.disk_used = (disk.f_blocks - disk.f_bfree) * disk.f_frsize,
	};
}

int64_t usage_run_timer(void)
{
	if (now_ms() >= taken_at + SAMPLED_EVERY)
		take_sample();
	return taken_at + SAMPLED_EVERY;
}

void usage_forget(void)
{
	taken = 0;
	taken_at = now_ms();
}

void usage_report(uint32_t tag)
{
	scoped(buffer) fields = { 0 };
	if (!taken || now_ms() >= taken_at + SECONDS(1))
		take_sample();
	for (size_t i = taken - lesser(taken, COUNT(samples)); i < taken; i++)
		field_put(&fields, AF_SAMPLE,
			  bytes_of(&samples[i % COUNT(samples)], sizeof(*samples)));
	link_reply(tag, &fields);
}
