#include "node/machine/template_cache.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/log.h"
#include "node/guest/processes.h"
#include "node/machine/save.h"
#include "node/machine/warming.h"
#include "node/storage/checksums.h"
#include "node/storage/template_files.h"

/* Callers choose sizes freely, so the number of booted templates needs a bound. */
#define TEMPLATES_KEPT 16UL
#define FINGERPRINTS_KEPT (4 * TEMPLATES_KEPT)

struct template_cache {
	struct host *host;
	struct template_use *in_use;
	json_t *verified; /* by folder, its fingerprint when it was found sound */
};

/* A template that is being booted or cloned, and so is not evicted. */
struct template_use {
	struct template_cache *cache;
	struct machine_files files;
	unsigned users;
	struct semaphore booting;
	struct template_use *next;
};

struct template_cache *template_cache_new(struct host *host)
{
	struct template_cache *cache = xzalloc(sizeof(*cache));
	*cache = (struct template_cache){ .host = host, .verified = json_object() };
	return cache;
}

static struct template_use *find_use(const struct template_cache *cache, const char *folder)
{
	for (struct template_use *use = cache->in_use; use; use = use->next)
		if (text_equal(use->files.folder, folder))
			return use;
	return NULL;
}

static struct template_use *begin_use(struct template_cache *cache, const struct manifest *manifest)
{
	struct path folder = template_folder(manifest);
	struct template_use *use = find_use(cache, folder.text);
	if (!use) {
		use = xzalloc(sizeof(*use));
		*use = (struct template_use){ .cache = cache, .files.manifest = *manifest };
		text_copy(use->files.folder, folder.text);
		LL_PREPEND(cache->in_use, use);
	}
	use->users++;
	return use;
}

static void end_use(struct template_use *use)
{
	if (--use->users)
		return;
	LL_DELETE(use->cache->in_use, use);
	free(use);
}
DEFINE_OWNED(template_use, end_use);

/* Of the templates in `names` that are not in use, finds the one that was used longest ago. */
static bool find_least_recent(const struct template_cache *cache, const struct strings *names,
			      struct path *oldest)
{
	bool found = false;
	time_t oldest_use = 0;
	for (size_t i = 0; i < names->count; i++) {
		struct path folder = path_of(TEMPLATES "/%s", names->items[i]);
		struct stat status;
		if (find_use(cache, folder.text) || stat(folder.text, &status) < 0)
			continue;
		if (found && status.st_mtime >= oldest_use)
			continue;
		found = true;
		*oldest = folder;
		oldest_use = status.st_mtime;
	}
	return found;
}

static int evict_surplus(const struct template_cache *cache, struct error *err)
{
	for (;;) {
		scoped(strings) names = { 0 };
		if (folder_list(AT_FDCWD, TEMPLATES, &names, err) < 0)
			return -1;
		struct path oldest;
		if (names.count <= TEMPLATES_KEPT || !find_least_recent(cache, &names, &oldest))
			return 0;
		if (template_discard(oldest.text, err) < 0)
			return -1;
	}
}

static void note_sound(struct template_cache *cache, const char *folder,
		       const struct digest *fingerprint)
{
	if (json_object_size(cache->verified) > FINGERPRINTS_KEPT)
		json_object_clear(cache->verified);
	json_object_set_new(cache->verified, folder, json_string(fingerprint->hex));
}

static int discard_if_damaged(struct template_use *use, struct error *err)
{
	const char *folder = use->files.folder;
	struct digest fingerprint = template_fingerprint(folder);
	if (text_equal(json_get_text(use->cache->verified, folder), fingerprint.hex))
		return 0;
	if (file_is_absent(AT_FDCWD, folder))
		return 0;
	/* A template is small, and damage to it would reach every new sandbox. */
	if (checksums_verify_by_reading(folder, err) == 0) {
		note_sound(use->cache, folder, &fingerprint);
		return 0;
	}
	if (err->kind == ERR_CAPACITY || fiber_interrupted())
		return -1;
	log_warning("booting the template again: %s: %s", folder, err->text);
	return template_discard(folder, err);
}

static int boot_and_publish(struct machine *machine, struct error *err)
{
	if (files_offload(files_create_blank, &machine->files, err) < 0)
		return -1;
	if (machine_boot(machine, err) < 0)
		return -1;
	if (guest_start_init(machine->instance->guest, err) < 0) {
		vmm_process_explain(machine->instance->vmm, err);
		return -1;
	}
	if (warm_template(machine, err) < 0)
		return -1;
	if (machine_suspend(machine, err) < 0)
		return -1;
	return template_publish(&machine->files, err);
}

static int boot_template(struct template_use *use, struct error *err)
{
	const struct manifest *manifest = &use->files.manifest;
	int64_t started = now_ms();
	struct machine machine = machine_of(use->cache->host, id_new("template-").text);
	machine.files.manifest = *manifest;
	machine.defers_init = true; /* to a step whose failure counts */
	if (boot_and_publish(&machine, err) < 0) {
		machine_discard(&machine);
		return error_wrap(err, "prepare the template");
	}
	struct digest fingerprint = template_fingerprint(use->files.folder);
	note_sound(use->cache, use->files.folder, &fingerprint);
	log_info("booted template %.12s with %" PRIu64 " vCPU, %" PRIu64 " MiB and a %" PRIu64
		 " MiB disk in %.1f s",
		 manifest->image.hex, manifest->size.vcpu, manifest->size.memory_mib,
		 manifest->size.disk_mib, (double)(now_ms() - started) / 1000);
	return 0;
}

static int ensure_booted(struct template_use *use, struct error *err)
{
	HOLD_SEMAPHORE(&use->booting);
	if (discard_if_damaged(use, err) < 0)
		return -1;
	/* Touching the folder records this use, and tells whether it exists. */
	if (utimensat(AT_FDCWD, use->files.folder, NULL, 0) == 0)
		return 0;
	if (boot_template(use, err) < 0)
		return -1;
	return evict_surplus(use->cache, err);
}

int template_cache_clone(struct template_cache *cache, struct machine *machine, struct error *err)
{
	owned(template_use) use = begin_use(cache, &machine->files.manifest);
	if (ensure_booted(use, err) < 0)
		return -1;
	return machine_clone(machine, use->files.folder, FROM_TEMPLATE, err);
}

int template_cache_load(struct template_cache *cache, struct machine *machine, struct error *err)
{
	owned(template_use) use = begin_use(cache, &machine->files.manifest);
	if (ensure_booted(use, err) < 0)
		return -1;
	return machine_load(machine, use->files.folder, err);
}
