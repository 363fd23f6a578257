#include "node/storage/template_files.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "node/storage/artifacts.h"
#include "node/storage/checksums.h"
#include "vmm/driver.h"

struct path template_folder(const struct manifest *manifest)
{
	/* A machine that has grown since its boot still comes from the template of that size. */
	struct manifest at_boot = *manifest;
	at_boot.size.memory_mib = manifest_boot_memory_mib(manifest);
	at_boot.hotplug = (struct vm_hotplug){ 0 };

	scoped(buffer) identity = { 0 };
	manifest_write(&at_boot, &identity);
	buffer_add_text(&identity, GUEST_KERNEL_ARGUMENTS);
	cpu_mask_write(&identity);
	if (manifest->platform.kvm) {
		/* KVM's saved state is only sure to load on the host kernel that saved it. */
		struct utsname host = { 0 };
		uname(&host);
		buffer_add_text(&identity, host.release);
	}
	return path_of(TEMPLATES "/%.32s", digest_of(buffer_bytes(&identity)).hex);
}

bool template_is_booted(const struct manifest *manifest)
{
	return file_exists(AT_FDCWD, template_folder(manifest).text);
}

int template_publish(const struct machine_files *files, struct error *err)
{
	/* The template of a pool may have been deleted while it was booting. */
	if (!artifact_exists(files->manifest.image.hex))
		return error_set(err, ERR_NOT_FOUND, "its image has gone");
	struct path folder = template_folder(&files->manifest);
	if (rename(files->folder, folder.text) < 0)
		return error_sys(err, "store %s", folder.text);
	return 0;
}

struct digest template_fingerprint(const char *folder)
{
	/* The caches are among them because a clone that meets a damaged block empties those. */
	static const char *const names[] = {
		MANIFEST_FILE, CHECKSUMS_FILE, VM_DISK, VM_MEMORY, VM_STATE, DISK_SUMS, MEMORY_SUMS,
	};
	scoped(buffer) text = { 0 };
	FOREACH(name, names) {
		struct stat status = { 0 };
		stat(path_of("%s/%s", folder, *name).text, &status);
		buffer_printf(&text, "%lx %lx %lx.%lx\n", status.st_ino, status.st_size,
			      status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
	}
	return digest_of(buffer_bytes(&text));
}

/* The folder first loses its name, so that half of one is never taken for a template. */
int template_discard(const char *folder, struct error *err)
{
	struct machine_files discarded = files_of(id_new("discard-").text);
	if (rename(folder, discarded.folder) < 0) {
		if (errno == ENOENT)
			return 0;
		return error_sys(err, "discard %s", folder);
	}
	return files_offload(files_remove, &discarded, err);
}

static int discard_chosen(bool (*is_chosen)(const char *folder, const void *context),
			  const void *context, struct error *err)
{
	scoped(strings) names = { 0 };
	if (folder_list(AT_FDCWD, TEMPLATES, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		struct path folder = path_of(TEMPLATES "/%s", names.items[i]);
		if (!is_chosen(folder.text, context))
			continue;
		if (template_discard(folder.text, err) < 0)
			return -1;
	}
	return 0;
}

static bool is_of_image(const char *folder, const void *digest)
{
	struct manifest manifest;
	struct error ignored;
	if (manifest_load(folder, &manifest, &ignored) < 0)
		return false;
	return text_equal(manifest.image.hex, digest);
}

int templates_discard_of_image(const char *digest, struct error *err)
{
	return discard_chosen(is_of_image, digest, err);
}

static bool is_useless_on(const char *folder, const void *platform)
{
	struct manifest manifest;
	struct error ignored;
	if (manifest_load(folder, &manifest, &ignored) < 0)
		return true;
	if (!artifact_exists(manifest.image.hex))
		return true;
	manifest.platform = *(const struct platform *)platform;
	return !text_equal(template_folder(&manifest).text, folder);
}

int templates_keep_only(const struct platform *platform, struct error *err)
{
	return discard_chosen(is_useless_on, platform, err);
}
