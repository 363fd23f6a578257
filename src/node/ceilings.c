#include "node/ceilings.h"

#include <inttypes.h>

static double share_of(const struct ceiling *ceiling, uint64_t amount)
{
	if (!ceiling->most || amount <= ceiling->most)
		return 1;
	return (double)ceiling->most / (double)amount;
}

static int check_one(const struct ceiling *ceiling, uint64_t amount, const char *field,
		     const char *unit, struct error *err)
{
	if (share_of(ceiling, amount) == 1)
		return 0;
	return error_field(err, field,
			   "%" PRIu64 " %s are too many: %s, so a sandbox may have at most %" PRIu64
			   " %s",
			   amount, unit, ceiling->cause, ceiling->most, unit);
}

int ceilings_check(const struct ceilings *ceilings, const struct vm_size *size, struct error *err)
{
	if (check_one(&ceilings->vcpu, size->vcpu, "resources.vcpu", "vCPUs", err) < 0)
		return -1;
	if (check_one(&ceilings->memory_mib, size->memory_mib, "resources.memory_mib",
		      "MiB of memory", err) < 0)
		return -1;
	return check_one(&ceilings->disk_mib, size->disk_mib, "resources.disk_mib", "MiB of disk",
			 err);
}

double ceilings_share(const struct ceilings *ceilings, const struct vm_size *size)
{
	double vcpu = share_of(&ceilings->vcpu, size->vcpu);
	double memory = share_of(&ceilings->memory_mib, size->memory_mib);
	double disk = share_of(&ceilings->disk_mib, size->disk_mib);
	double least = lesser(vcpu, memory);
	return lesser(least, disk);
}

static void raise_one(struct ceiling *ceiling, const struct ceiling *other)
{
	if (other->most > ceiling->most)
		*ceiling = *other;
}

void ceilings_raise(struct ceilings *ceilings, const struct ceilings *other)
{
	raise_one(&ceilings->vcpu, &other->vcpu);
	raise_one(&ceilings->memory_mib, &other->memory_mib);
	raise_one(&ceilings->disk_mib, &other->disk_mib);
}

static json_t *one_to_json(const struct ceiling *ceiling)
{
	return json_pack("{sI ss}", "most", (json_int_t)ceiling->most, "cause", ceiling->cause);
}

json_t *ceilings_to_json(const struct ceilings *ceilings)
{
	// clang-format off
	return json_pack("{so so so}",
		"vcpu", one_to_json(&ceilings->vcpu),
		"memory_mib", one_to_json(&ceilings->memory_mib),
		"disk_mib", one_to_json(&ceilings->disk_mib));
	// clang-format on
}

static struct ceiling one_from_json(const json_t *json)
{
	struct ceiling ceiling = { .most = (uint64_t)json_get_int(json, "most") };
	text_copy(ceiling.cause, json_get_text(json, "cause") ?: "");
	return ceiling;
}

struct ceilings ceilings_from_json(const json_t *json)
{
	return (struct ceilings){
		.vcpu = one_from_json(json_object_get(json, "vcpu")),
		.memory_mib = one_from_json(json_object_get(json, "memory_mib")),
		.disk_mib = one_from_json(json_object_get(json, "disk_mib")),
	};
}
