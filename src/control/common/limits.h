/* The limits on what callers send. Control enforces these schemas for both APIs, and the native
 * API's tables and document use the same ones. A value of the wrong type is ERR_WRONG_SHAPE; one
 * that is out of bounds is ERR_INVALID and names its field. */
#pragma once

#include "base/json.h"
#include "schema/schema.h"
#include "store/tables/sandboxes/sandboxes.h"
#include "vmm/vmm.h"

#define UNSET INT64_MIN
#define MEMORY_MIB_MIN 512
/* What the VMMs and the guest's file system can do. A node has ceilings of its own below these. */
#define VCPU_MAX 32
#define MEMORY_MIB_MAX 2097152
#define DISK_MIB_MAX 2097152
#define VOLUME_MIB_MAX 1073741824

extern const struct schema env_schema, metadata_schema, argv_schema, resources_schema;
extern const struct schema vcpu_schema, memory_mib_schema, disk_mib_schema;
extern const struct schema sandbox_name_schema, fork_count_schema, pool_target_schema;
extern const struct schema snapshot_label_schema, snapshots_kept_schema, description_schema;
extern const struct schema guest_path_schema, guest_user_schema, port_schema, signal_schema;
extern const struct schema list_depth_schema, list_limit_schema, name_part_schema;
extern const struct schema tracked_roots_schema, tracked_globs_schema;
extern const struct schema secret_value_schema, secret_hosts_schema;
extern const struct schema rate_requests_schema, rate_seconds_schema;
extern const struct schema volume_name_schema, volume_size_schema;
extern const struct schema org_name_schema, org_slug_schema;

int check_resources(const struct resources *asked, struct error *err); /* each may be UNSET */
/* What `first` leaves UNSET or 0 comes from `second`. */
struct resources resources_over(const struct resources *first, const struct resources *second);
struct resources resources_or_default(const struct resources *size);

/* The size that the sandbox has after its next start: the one asked for, but no smaller a disk. */
struct resources resources_after_start(const struct sandbox *sandbox);

struct vm_size vm_size_of(const struct resources *size);
bool resources_agree(const struct resources *asked, const struct resources *fixed);

int check_env(const json_t *env, bool shell_names_only, struct error *err);
int check_metadata(const json_t *metadata, struct error *err);
int check_argv(const json_t *argv, struct error *err);
int check_guest_path(const char *field, const char *path, struct error *err); /* NULL is fine */
int check_length(const char *field, const char *text, size_t min, size_t max,
		 struct error *err); /* NULL is fine */
int check_range(const char *field, int64_t value, int64_t min, int64_t max, struct error *err);
