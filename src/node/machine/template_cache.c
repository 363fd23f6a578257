#include "node/machine/template_cache.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/log.h"
#include "node/machine/warming.h"
#include "node/storage/artifacts.h"
#include "node/storage/checksums.h"
#include "vmm/driver.h"

/* Callers choose sizes freely, so the number of snapshots needs a bound. */
#define SNAPSHOTS_KEPT 16

struct template_use {
	char folder[128];
	unsigned users;
	struct semaphore booting;
	struct template_use *next;
};

/* KVM's saved state is only sure to load on the host kernel that saved it. */
struct path template_cache_folder(const struct manifest *manifest)
{
	struct utsname host = { 0 };
	uname(&host);
	scoped(buffer) identity = { 0 };
	manifest_write(manifest, &identity);
	buffer_add_text(&identity, GUEST_KERNEL_ARGUMENTS);
	cpu_mask_write(&identity);
	buffer_add_text(&identity, manifest->platform.kvm ? host.release : "");
	return path_of(TEMPLATES "/%.32s", digest_of(buffer_bytes(&identity)).hex);
}

static struct template_use *find_use(const struct template_cache *cache, const char *folder)
{
	struct template_use *use = cache->in_use;
	while (use && !text_equal(use->folder, folder))
		use = use->next;
	return use;
}

/* The folder first loses its name, so that half of one is never taken for a snapshot. */
static int discard(const char *folder, struct error *err)
{
	struct machine_files doomed = files_of(id_new("discard-").text);
	if (rename(folder, doomed.folder) < 0) {
		if (errno != ENOENT)
			return error_sys(err, "discard %s", folder);
		return 0;
	}
	return fiber_offload(files_remove, &doomed, err);
}

static int evict_least_used(const struct template_cache *cache, struct error *err)
{
	scoped(strings) names = { 0 };
	if (folder_list(AT_FDCWD, TEMPLATES, &names, err) < 0)
		return -1;
	struct path oldest = { 0 };
	time_t oldest_use = 0;
	for (size_t i = 0; i < names.count; i++) {
		struct path folder = path_of(TEMPLATES "/%s", names.items[i]);
		struct stat status;
		if (find_use(cache, folder.text) || stat(folder.text, &status) < 0 ||
		    (oldest.text[0] && status.st_mtime >= oldest_use))
			continue;
		oldest = folder;
		oldest_use = status.st_mtime;
	}
	if (names.count <= SNAPSHOTS_KEPT || !oldest.text[0])
		return 0;
	if (discard(oldest.text, err) < 0)
		return -1;
	return evict_least_used(cache, err);
}

static int boot_and_publish(struct machine *machine, const char *folder, struct error *err)
{
	if (fiber_offload(files_create_blank, &machine->files, err) < 0 ||
	    machine_boot(machine, err) < 0 || warm_template(machine, err) < 0 ||
	    machine_suspend(machine, err) < 0)
		return -1;
	/* A pool's template may be deleted meanwhile. */
	if (!file_exists(AT_FDCWD, artifact_path(machine->files.manifest.image.hex).text))
		return error_set(err, ERR_NOT_FOUND, "its image has gone");
	if (rename(machine->files.folder, folder) < 0)
		return error_sys(err, "store %s", folder);
	return 0;
}

/* It changes with any write to the files, and is far cheaper than their checksums. */
static struct digest fingerprint_of(const char *folder)
{
	static const char *const names[] = { MANIFEST_FILE, CHECKSUMS_FILE, VM_DISK, VM_MEMORY,
					     VM_STATE };
	scoped(buffer) text = { 0 };
	FOREACH(name, names) {
		struct stat status = { 0 };
		stat(path_of("%s/%s", folder, *name).text, &status);
		buffer_printf(&text, "%lx %lx %lx.%lx\n", status.st_ino, status.st_size,
			      status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
	}
	return digest_of(buffer_bytes(&text));
}

static void note_sound(struct template_cache *cache, const char *folder,
		       const struct digest *fingerprint)
{
	if (!cache->verified)
		cache->verified = json_object();
	if (json_object_size(cache->verified) > 4UL * SNAPSHOTS_KEPT)
		json_object_clear(cache->verified);
	json_object_set_new(cache->verified, folder, json_string(fingerprint->hex));
}

static int verify(void *folder, struct error *err)
{
	return checksums_verify(folder, err);
}

static int discard_if_damaged(struct template_cache *cache, char *folder, struct error *err)
{
	struct digest fingerprint = fingerprint_of(folder);
	if (text_equal(json_get_text(cache->verified, folder), fingerprint.hex) ||
	    file_is_absent(AT_FDCWD, folder))
		return 0;
	if (fiber_offload(verify, folder, err) == 0) {
		note_sound(cache, folder, &fingerprint);
		return 0;
	}
	if (err->kind == ERR_CAPACITY)
		return -1;
	log_warning("booting the template again: %s: %s", folder, err->text);
	return discard(folder, err);
}

static int ensure_booted(struct template_cache *cache, struct template_use *use,
			 const struct manifest *manifest, struct error *err)
{
	HOLD_SEMAPHORE(&use->booting);
	if (discard_if_damaged(cache, use->folder, err) < 0)
		return -1;
	if (utimensat(AT_FDCWD, use->folder, NULL, 0) == 0)
		return 0;
	int64_t started = now_ms();
	struct machine machine = machine_of(cache->host, id_new("template-").text);
	machine.files.manifest = *manifest;
	if (boot_and_publish(&machine, use->folder, err) < 0) {
		struct error also;
		if (machine_destroy(&machine, &also) < 0)
			log_error("%s: %s", machine.id, also.text);
		return error_wrap(err, "prepare the template");
	}
	struct digest fingerprint = fingerprint_of(use->folder);
	note_sound(cache, use->folder, &fingerprint);
	log_info("booted template %.12s with %" PRIu64 " vCPU, %" PRIu64 " MiB and a %" PRIu64
		 " MiB disk in %.1f s",
		 manifest->image.hex, manifest->size.vcpu, manifest->size.memory_mib,
		 manifest->size.disk_mib, (double)(now_ms() - started) / 1000);
	return evict_least_used(cache, err);
}

int template_cache_clone(struct template_cache *cache, struct machine *machine, bool runs,
			 struct error *err)
{
	struct path folder = template_cache_folder(&machine->files.manifest);
	struct template_use *use = find_use(cache, folder.text);
	if (!use) {
		use = xzalloc(sizeof(*use));
		text_copy(use->folder, folder.text);
		LL_PREPEND(cache->in_use, use);
	}
	use->users++;
	int result = ensure_booted(cache, use, &machine->files.manifest, err);
	if (result == 0)
		result = runs ? machine_clone(machine, use->folder, true, err)
			      : machine_load(machine, use->folder, err);
	if (!--use->users) {
		LL_DELETE(cache->in_use, use);
		free(use);
	}
	return result;
}

bool template_cache_has(const struct manifest *manifest)
{
	return file_exists(AT_FDCWD, template_cache_folder(manifest).text);
}

int template_cache_forget(const struct manifest *manifest, struct error *err)
{
	return discard(template_cache_folder(manifest).text, err);
}

int template_cache_forget_image(const char *digest, struct error *err)
{
	scoped(strings) names = { 0 };
	if (folder_list(AT_FDCWD, TEMPLATES, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		struct path folder = path_of(TEMPLATES "/%s", names.items[i]);
		struct manifest manifest;
		if (manifest_load(folder.text, &manifest, err) == 0 &&
		    text_equal(manifest.image.hex, digest) && discard(folder.text, err) < 0)
			return -1;
	}
	return 0;
}

int template_cache_keep_only(const struct platform *platform, struct error *err)
{
	scoped(strings) names = { 0 };
	if (folder_list(AT_FDCWD, TEMPLATES, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		struct path folder = path_of(TEMPLATES "/%s", names.items[i]);
		struct manifest manifest = { 0 };
		bool usable = manifest_load(folder.text, &manifest, err) == 0 &&
			      file_exists(AT_FDCWD, artifact_path(manifest.image.hex).text);
		manifest.platform = *platform;
		if ((!usable || !text_equal(template_cache_folder(&manifest).text, folder.text)) &&
		    discard(folder.text, err) < 0)
			return -1;
	}
	return 0;
}
