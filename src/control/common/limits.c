#include "control/common/limits.h"

#include <inttypes.h>
#include <limits.h>

#include "base/text.h"
#include "node/node.h"
#include "policy/credentials.h"
#include "schema/tables.h"
#include "wire/file_protocol.h"

// clang-format off
const struct schema env_schema = { TYPE_MAP, "Env",
	"Environment variables. A name has up to 128 bytes, and the whole up to 65536.",
	.items = LENGTH(0, 8192), LIMITS(0, 256), .key_bytes = 128, .total_bytes = 65536,
	.blame = "env" };
const struct schema metadata_schema = { TYPE_MAP, "Metadata",
	"The caller's own labels. A key has up to 128 bytes, and the whole up to 16384.",
	.items = SCHEMA(TYPE_SCALAR, LIMITS(0, 1024)), LIMITS(0, 64), .key_bytes = 128,
	.total_bytes = 16384 };
const struct schema argv_schema = { TYPE_ARRAY, .items = STRING, LIMITS(1, 4096),
	.total_bytes = 262144 };

const struct schema vcpu_schema = { TYPE_INTEGER, LIMITS(1, VCPU_MAX), .blame = "resources.vcpu" };
const struct schema memory_mib_schema = { TYPE_INTEGER, LIMITS(MEMORY_MIB_MIN, MEMORY_MIB_MAX),
	.blame = "resources.memory_mib" };
const struct schema disk_mib_schema = { TYPE_INTEGER, LIMITS(1, DISK_MIB_MAX),
	.blame = "resources.disk_mib" };
const struct schema resources_schema = { TYPE_OBJECT, "Resources",
	"The size of a sandbox. A server has lower ceilings, which follow from its host or its flags.",
	FIELDS(
	{ "vcpu", &vcpu_schema, "The number of virtual CPUs.", NULLABLE, INTO(resources, vcpu) },
	{ "memory_mib", &memory_mib_schema,
	  "The memory, in MiB.", NULLABLE, INTO(resources, memory_mib) },
	{ "disk_mib", &disk_mib_schema,
	  "The writable disk, in MiB.", NULLABLE, INTO(resources, disk_mib) },
) };

const struct schema sandbox_name_schema = { TYPE_TEXT, LIMITS(0, 256) };
const struct schema fork_count_schema = { TYPE_INTEGER, LIMITS(1, 100) };
const struct schema pool_target_schema = { TYPE_INTEGER, LIMITS(0, 1000) };
const struct schema snapshot_label_schema = { TYPE_TEXT, LIMITS(1, 128),
	.charset = "A-Za-z0-9._-" };
const struct schema snapshots_kept_schema = { TYPE_INTEGER, LIMITS(1, 1000) };
const struct schema description_schema = { TYPE_TEXT, LIMITS(0, 1024) };

const struct schema guest_path_schema = { TYPE_TEXT, "Path",
	"A path in the guest. For a file, a relative path starts at the home of `user`.",
	LIMITS(1, 4096) };
const struct schema guest_user_schema = { TYPE_TEXT, LIMITS(1, 256) };
const struct schema port_schema = { TYPE_INTEGER, LIMITS(1, UINT16_MAX) };
const struct schema signal_schema = { TYPE_INTEGER, LIMITS(1, 64) };

const struct schema list_depth_schema = { TYPE_INTEGER, LIMITS(1, INT32_MAX) };
const struct schema list_limit_schema = { TYPE_INTEGER, LIMITS(1, FILE_LIST_MAX) };
const struct schema name_part_schema = { TYPE_TEXT, LIMITS(0, NAME_MAX) };
const struct schema tracked_roots_schema = { TYPE_ARRAY, .items = LENGTH(1, 1024), LIMITS(0, 32) };
const struct schema tracked_globs_schema = { TYPE_ARRAY, .items = LENGTH(1, 1024), LIMITS(0, 64) };

const struct schema secret_value_schema = { TYPE_TEXT, LIMITS(1, SECRET_VALUE_MAX),
	.is_write_only = true };
const struct schema secret_hosts_schema = { TYPE_ARRAY, .items = STRING, LIMITS(1, 64) };
const struct schema rate_requests_schema = { TYPE_INTEGER, LIMITS(1, 1000000000),
	.blame = "rate_limit.requests" };
const struct schema rate_seconds_schema = { TYPE_INTEGER, LIMITS(1, 86400),
	.blame = "rate_limit.per_seconds" };

const struct schema volume_name_schema = { TYPE_TEXT, LIMITS(1, 128), .charset = "A-Za-z0-9._-" };
const struct schema volume_size_schema = { TYPE_INTEGER, LIMITS(1, VOLUME_MIB_MAX) };

const struct schema org_name_schema = { TYPE_TEXT, LIMITS(1, 128) };
/* Without an underscore a slug is never taken for an id. */
const struct schema org_slug_schema = { TYPE_TEXT, LIMITS(1, 64), .charset = "a-z0-9-" };
// clang-format on

int check_env(const json_t *env, bool shell_names_only, struct error *err)
{
	if (schema_check(&env_schema, "env", env, err) < 0)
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
	return schema_check(&metadata_schema, "metadata", metadata, err);
}

int check_argv(const json_t *argv, struct error *err)
{
	if (schema_check(&argv_schema, "command", argv, err) < 0)
		return -1;
	if (!json_string_length(json_array_get(argv, 0)))
		return error_field(err, "command", "command's first item must name a program");
	return 0;
}

int check_guest_path(const char *field, const char *path, struct error *err)
{
	if (!path)
		return 0;
	if (schema_check_text(&guest_path_schema, field, path, err) < 0)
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

static int check_resource(const struct schema *schema, int64_t amount, struct error *err)
{
	return amount == UNSET ? 0 : schema_check_integer(schema, schema->blame, amount, err);
}

int check_resources(const struct resources *asked, struct error *err)
{
	if (check_resource(&vcpu_schema, asked->vcpu, err) < 0 ||
	    check_resource(&memory_mib_schema, asked->memory_mib, err) < 0)
		return -1;
	return check_resource(&disk_mib_schema, asked->disk_mib, err);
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

struct resources resources_after_start(const struct sandbox *sandbox)
{
	struct resources size = resources_over(&sandbox->requested, &sandbox->resolved);
	size.disk_mib = greater(size.disk_mib, sandbox->resolved.disk_mib);
	return size;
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
