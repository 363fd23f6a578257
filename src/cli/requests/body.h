/* Puts arguments into a request's JSON body. */
#pragma once

#include "base/clock.h"
#include "base/json.h"
#include "command/flags.h"

int set_text(json_t *object, const char *key, const char *text, struct error *err); /* skips NULL */

json_t *arguments_to_json(const char *const *argv, struct error *err);

/* An object from NAME=VALUE pairs. With `inherit`, a bare NAME gets this process's variable. */
json_t *pairs_to_json(const struct strings *pairs, bool inherit, struct error *err);

/* Reads --since, which is a time or how long ago that was. */
int since_from_text(const char *text, struct timestamp *start, struct error *err);

struct size_flags {
	uint64_t vcpu, memory_mib, disk_mib;
};

struct scope_flags {
	const char *project, *user;
};

// clang-format off
#define SIZE_FLAGS(flags) FLAGS( \
	{ "cpus", 0, "N", "Virtual CPUs (usually 1)", .number = &(flags).vcpu }, \
	{ "memory", 'm', "SIZE", "Memory (usually 512M)", .mib = &(flags).memory_mib }, \
	{ "disk", 0, "SIZE", "Writable disk (usually 10G)", .mib = &(flags).disk_mib })

#define SCOPE_FLAGS(flags) FLAGS( \
	{ "project", 0, "NAME", "Only for this project", .text = &(flags).project }, \
	{ "user", 0, "NAME", "Only for this user", .text = &(flags).user })
// clang-format on

json_t *size_view(const struct size_flags *flags);
int set_scope(json_t *object, const struct scope_flags *flags, struct error *err);
