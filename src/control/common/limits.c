#include "control/common/limits.h"

#include <inttypes.h>

#include "base/text.h"
#include "node/node.h"

struct map_limits {
	const char *field;
	size_t entries, key_bytes, value_bytes, total_bytes;
	bool scalars_allowed;
};

static int check_map(const json_t *map, const struct map_limits *limits, struct error *err)
{
	const char *field = limits->field, *key;
	json_t *value;
	size_t total = 0;
	json_object_foreach((json_t *)map, key, value) {
		bool scalar = json_is_integer(value) || json_is_boolean(value);
		if (!json_is_string(value) && !(scalar && limits->scalars_allowed))
			return error_set(
				err, ERR_WRONG_SHAPE, "every value in %s must be a string%s", field,
				limits->scalars_allowed ? ", an integer or a boolean" : "");
		if (!*key || strlen(key) > limits->key_bytes)
			return error_field(err, field, "a key in %s must have 1 to %zu bytes",
					   field, limits->key_bytes);
		if (json_string_length(value) > limits->value_bytes)
			return error_field(err, field, "a value in %s is over %zu bytes", field,
					   limits->value_bytes);
		total += strlen(key) + (scalar ? 8 : json_string_length(value));
	}
	if (json_object_size(map) > limits->entries || total > limits->total_bytes)
		return error_field(err, field, "%s may hold %zu entries and %zu bytes in all",
				   field, limits->entries, limits->total_bytes);
	return 0;
}

int check_env(const json_t *env, bool shell_names_only, struct error *err)
{
	if (check_map(env, &(struct map_limits){ "env", 256, 128, 8192, 65536, false }, err) < 0)
		return -1;
	const char *key;
	json_t *value;
	json_object_foreach((json_t *)env, key, value) {
		bool shell_name = text_made_of(key, LETTERS DIGITS "_", 1, SIZE_MAX) &&
				  !strchr(DIGITS, key[0]);
		if (shell_names_only ? !shell_name : strchr(key, '=') != NULL)
			return error_field(err, "env", "'%s' cannot be a variable's name", key);
	}
	return 0;
}

int check_metadata(const json_t *metadata, struct error *err)
{
	return check_map(metadata, &(struct map_limits){ "metadata", 64, 128, 1024, 16384, true },
			 err);
}

int check_argv(const json_t *argv, struct error *err)
{
	size_t index, total = 0;
	json_t *argument;
	json_array_foreach(argv, index, argument) {
		if (!json_is_string(argument))
			return error_set(err, ERR_WRONG_SHAPE,
					 "every item in command must be a string");
		total += json_string_length(argument) + 1;
	}
	if (!json_array_size(argv) || json_array_size(argv) > 4096 || total > 262144)
		return error_field(err, "command",
				   "command must have 1 to 4096 items and at most 262144 bytes");
	if (!json_string_length(json_array_get(argv, 0)))
		return error_field(err, "command", "command's first item must name a program");
	return 0;
}

int check_guest_path(const char *field, const char *path, struct error *err)
{
	if (!path)
		return 0;
	if (check_length(field, path, 1, 4096, err) < 0)
		return -1;
	for (const char *at = path; *at; at++)
		if ((uint8_t)*at < ' ' || *at == 0x7f)
			return error_field(err, field, "%s holds a control character", field);
	if (text_after(path, "//") || text_after(path, "\\\\") ||
	    (strchr(LETTERS, path[0]) && path[1] == ':'))
		return error_field(err, field, "%s must be a Linux path", field);
	return 0;
}

int check_length(const char *field, const char *text, size_t min, size_t max, struct error *err)
{
	if (text && (strlen(text) < min || strlen(text) > max))
		return error_field(err, field, "%s must have %zu to %zu bytes", field, min, max);
	return 0;
}

int check_range(const char *field, int64_t value, int64_t min, int64_t max, struct error *err)
{
	if (value < min || value > max)
		return error_field(err, field, "%s must be from %" PRId64 " to %" PRId64, field,
				   min, max);
	return 0;
}

int check_vcpus(int64_t vcpu, uint64_t host_cpus, struct error *err)
{
	int64_t most = VCPUS_PER_CPU * (int64_t)host_cpus;
	if (vcpu <= most)
		return 0;
	return error_field(err, "resources.vcpu",
			   "%" PRId64 " vCPUs are too many: the host has %" PRIu64
			   " CPUs, so a sandbox may have at most %" PRId64,
			   vcpu, host_cpus, most);
}

int check_resources(const struct resources *asked, struct error *err)
{
	if ((asked->vcpu != UNSET && check_range("resources.vcpu", asked->vcpu, 1, 32, err) < 0) ||
	    (asked->memory_mib != UNSET &&
	     check_range("resources.memory_mib", asked->memory_mib, MEMORY_MIB_MIN, 8192, err) < 0))
		return -1;
	if (asked->disk_mib == UNSET)
		return 0;
	return check_range("resources.disk_mib", asked->disk_mib, 1, 131072, err);
}

struct resources resources_over(const struct resources *first, const struct resources *second)
{
	return (struct resources){
		first->vcpu > 0 ? first->vcpu : second->vcpu,
		first->memory_mib > 0 ? first->memory_mib : second->memory_mib,
		first->disk_mib > 0 ? first->disk_mib : second->disk_mib,
	};
}

struct resources resources_or_default(const struct resources *size)
{
	return resources_over(size, &(struct resources){ (int64_t)default_vm_size.vcpu,
							 (int64_t)default_vm_size.memory_mib,
							 (int64_t)default_vm_size.disk_mib });
}

struct vm_size vm_size_of(const struct resources *size)
{
	return (struct vm_size){ (uint64_t)size->vcpu, (uint64_t)size->memory_mib,
				 (uint64_t)size->disk_mib };
}

bool resources_agree(const struct resources *asked, const struct resources *fixed)
{
	struct resources size = resources_over(asked, fixed);
	return memcmp(&size, fixed, sizeof(size)) == 0;
}
