#include "node/storage/manifest.h"

#include "base/file.h"
#include "base/json.h"
#include "node/storage/artifacts.h"

const char *platform_accelerator(const struct platform *platform)
{
	return platform->kvm ? "kvm" : "tcg";
}

struct path platform_program(const struct platform *platform)
{
	return path_of("%s/%s", artifact_path(platform->vmm.hex).text, platform->driver->program);
}

uint64_t manifest_boot_memory_mib(const struct manifest *manifest)
{
	return manifest->size.memory_mib - manifest->hotplug.plugged_mib;
}

uint64_t manifest_memory_span_mib(const struct manifest *manifest)
{
	return manifest_boot_memory_mib(manifest) + manifest->hotplug.region_mib;
}

// clang-format off
#define LAYOUT "{si s{ss ss ss ss} ss ss ss ss ss s{sI sI sI}}"

void manifest_write(const struct manifest *manifest, struct buffer *out)
{
	const struct platform *platform = &manifest->platform;
	json_auto_t *json = json_pack(LAYOUT,
		"format", MANIFEST_FORMAT,
		"vmm",
			"name", platform->driver->name,
			"version", platform->vmm_version,
			"accelerator", platform_accelerator(platform),
			"digest", platform->vmm.hex,
		"cpu", platform->cpu.text,
		"kernel", platform->kernel.hex,
		"initramfs", platform->initramfs.hex,
		"modules", platform->modules.hex,
		"image", manifest->image.hex,
		"size",
			"vcpu", (json_int_t)manifest->size.vcpu,
			"memory_mib", (json_int_t)manifest->size.memory_mib,
			"disk_mib", (json_int_t)manifest->size.disk_mib);
	if (manifest->hotplug.region_mib)
		json_object_set_new(json, "hotplug", json_pack("{sI sI}",
			"region_mib", (json_int_t)manifest->hotplug.region_mib,
			"plugged_mib", (json_int_t)manifest->hotplug.plugged_mib));
	json_write(json, out);
	buffer_add_text(out, "\n");
}
// clang-format on

static bool read_text(const json_t *object, const char *key, char *out, size_t size)
{
	const char *text = json_get_text(object, key);
	return text && text_format(out, size, "%s", text);
}

static bool read_digest(const json_t *object, const char *key, struct digest *digest)
{
	return read_text(object, key, digest->hex, sizeof(digest->hex)) &&
	       digest_valid(digest->hex);
}

static bool read_platform(const json_t *json, struct platform *platform)
{
	const json_t *vmm = json_object_get(json, "vmm");
	platform->driver = vmm_driver_named(json_get_text(vmm, "name"));
	platform->kvm = text_equal(json_get_text(vmm, "accelerator"), "kvm");
	if (!platform->driver)
		return false;
	if (!read_text(vmm, "version", platform->vmm_version, sizeof(platform->vmm_version)))
		return false;
	if (!read_text(json, "cpu", platform->cpu.text, sizeof(platform->cpu.text)))
		return false;
	if (!read_digest(vmm, "digest", &platform->vmm))
		return false;
	if (!read_digest(json, "kernel", &platform->kernel))
		return false;
	if (!read_digest(json, "initramfs", &platform->initramfs))
		return false;
	return read_digest(json, "modules", &platform->modules);
}

static bool read_size(const json_t *json, struct vm_size *size)
{
	size->vcpu = (uint64_t)json_get_int(json, "vcpu");
	size->memory_mib = (uint64_t)json_get_int(json, "memory_mib");
	size->disk_mib = (uint64_t)json_get_int(json, "disk_mib");
	return size->vcpu && size->memory_mib && size->disk_mib;
}

static bool read_hotplug(const json_t *json, struct manifest *manifest)
{
	struct vm_hotplug *hotplug = &manifest->hotplug;
	hotplug->region_mib = (uint64_t)json_get_int(json, "region_mib");
	hotplug->plugged_mib = (uint64_t)json_get_int(json, "plugged_mib");
	if (hotplug->region_mib && !manifest->platform.driver->plug_memory)
		return false;
	return hotplug->plugged_mib <= lesser(hotplug->region_mib, manifest->size.memory_mib - 1);
}

static bool read_manifest(const json_t *json, struct manifest *manifest)
{
	*manifest = (struct manifest){ 0 };
	if (!read_platform(json, &manifest->platform))
		return false;
	if (!read_digest(json, "image", &manifest->image))
		return false;
	if (!read_size(json_object_get(json, "size"), &manifest->size))
		return false;
	return read_hotplug(json_object_get(json, "hotplug"), manifest);
}

int manifest_load(const char *folder, struct manifest *manifest, struct error *err)
{
	struct path path = path_of("%s/" MANIFEST_FILE, folder);
	scoped(buffer) text = { 0 };
	if (file_read(AT_FDCWD, path.text, &text, err) < 0)
		return -1;
	json_auto_t *json = json_parse(buffer_bytes(&text), err);
	if (json_get_int(json, "format") > MANIFEST_FORMAT)
		return error_set(err, ERR_PRECONDITION, "%s is from a newer release of Airlock",
				 path.text);
	if (json_get_int(json, "format") != MANIFEST_FORMAT || !read_manifest(json, manifest))
		return error_set(err, ERR_PRECONDITION, "%s is damaged", path.text);
	return 0;
}

void manifest_list_artifacts(const struct manifest *manifest, struct strings *digests)
{
	const struct platform *platform = &manifest->platform;
	const struct digest *all[] = {
		&platform->vmm,     &platform->kernel, &platform->initramfs,
		&platform->modules, &manifest->image,
	};
	FOREACH(digest, all)
		if (!strings_contain(digests, (*digest)->hex))
			strings_add(digests, "%s", (*digest)->hex);
}
