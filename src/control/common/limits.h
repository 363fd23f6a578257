/* The limits on what callers send. A value of the wrong type is ERR_WRONG_SHAPE; one that is out
 * of bounds is ERR_INVALID and names its field. */
#pragma once

#include "base/json.h"
#include "store/tables/sandboxes.h"
#include "vmm/vmm.h"

#define UNSET INT64_MIN
#define MEMORY_MIB_MIN 512

/* More than a few vCPUs for each of the host's processors make a guest too slow to boot. */
#define VCPUS_PER_CPU 2
int check_vcpus(int64_t vcpu, uint64_t host_cpus, struct error *err);

int check_resources(const struct resources *asked, struct error *err); /* each may be UNSET */
/* What `first` leaves UNSET or 0 comes from `second`. */
struct resources resources_over(const struct resources *first, const struct resources *second);
struct resources resources_or_default(const struct resources *size);

struct vm_size vm_size_of(const struct resources *size);
bool resources_agree(const struct resources *asked, const struct resources *fixed);

int check_env(const json_t *env, bool shell_names_only, struct error *err);
int check_metadata(const json_t *metadata, struct error *err);
int check_argv(const json_t *argv, struct error *err);
int check_guest_path(const char *field, const char *path, struct error *err); /* NULL is fine */
int check_length(const char *field, const char *text, size_t min, size_t max,
		 struct error *err); /* NULL is fine */
int check_range(const char *field, int64_t value, int64_t min, int64_t max, struct error *err);
