#include "build/cache.h"

#include "build/job_log.h"
#include "control/templates/images.h"

struct cache_entry build_cache_entry(const struct build_job *job, json_t *inputs)
{
	struct digest key = digest_of_json(json_pack("[so]", job->record.owner.text, inputs));
	return (struct cache_entry){ key, .owner = job->record.owner };
}

enum cache_lookup build_cache_look_up(struct build_job *job, struct cache_entry *entry,
				      struct error *err)
{
	if (job->request.ignores_cache)
		return CACHE_MISS;
	int found = images_recall(job->parts->images, entry, err);
	if (found < 0)
		return CACHE_FAILED;
	if (!found)
		return CACHE_MISS;
	job_log_line(job, "cached");
	return CACHE_HIT;
}
