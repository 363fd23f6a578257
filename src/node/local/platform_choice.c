#include "node/local/platform_choice.h"

#include "base/log.h"
#include "node/storage/artifacts.h"
#include "node/storage/template_files.h"

struct trial {
	struct host *host;
	struct template_cache *templates;
	const struct local_options *options;
	const struct vmm_program *program; /* the one that is being tried */
	struct manifest *manifest;
};

static int import_guest_files(void *arg, struct error *err)
{
	const struct trial *trial = arg;
	struct platform *platform = &trial->manifest->platform;
	if (artifact_import(trial->options->kernel, &platform->kernel, err) < 0)
		return -1;
	if (artifact_import(trial->options->initramfs, &platform->initramfs, err) < 0)
		return -1;
	return artifact_import(trial->options->modules, &platform->modules, err);
}

static int import_vmm(void *arg, struct error *err)
{
	const struct trial *trial = arg;
	struct platform *platform = &trial->manifest->platform;
	const struct vmm_driver *driver = platform->driver;
	struct bundle_source source = {
		.program = trial->program->fd,
		.name = driver->program,
		.data_folders = driver->data_folders,
		.data_files = driver->data_files,
	};
	if (artifact_import_bundle(&source, &platform->vmm, err) < 0)
		return -1;
	return vmm_check_version(driver, platform_program(platform).text, platform->vmm_version,
				 sizeof(platform->vmm_version), err);
}

static int start_and_destroy(const struct trial *trial, struct error *err)
{
	struct machine machine = machine_of(trial->host, id_new("trial-").text);
	machine.files.manifest = *trial->manifest;
	if (template_cache_clone(trial->templates, &machine, err) < 0) {
		machine_discard(&machine);
		return -1;
	}
	return machine_destroy(&machine, err);
}

static int try_sandbox(const struct trial *trial, struct error *err)
{
	/* A booted template stands for a boot that worked, but may have been damaged since. */
	if (template_is_booted(trial->manifest)) {
		if (start_and_destroy(trial, err) == 0)
			return 0;
		log_warning("booting the template again: %s", err->text);
		if (template_discard(template_folder(trial->manifest).text, err) < 0)
			return -1;
	}
	return start_and_destroy(trial, err);
}

static int try_program(struct trial *trial, struct error *err)
{
	struct platform *platform = &trial->manifest->platform;
	platform->driver = trial->program->driver;
	if (platform->kvm && kvm_check(err) < 0)
		return -1;
	if (trial->program->fd < 0)
		return error_set(err, ERR_PRECONDITION, "%s", trial->program->why_missing.text);
	if (host_check_platform(trial->host, platform, err) < 0)
		return -1;
	if (fiber_offload(import_vmm, trial, err) < 0)
		return -1;
	return try_sandbox(trial, err);
}

/* Tries each VMM that has this accelerator. `err` is left alone if none has. */
static int try_accelerator(struct trial *trial, bool kvm, struct error *err)
{
	struct platform *platform = &trial->manifest->platform;
	const char *how = kvm ? "on KVM" : "emulated";
	platform->kvm = kvm;
	for (size_t i = 0; i < trial->options->program_count; i++) {
		trial->program = &trial->options->programs[i];
		const struct vmm_driver *driver = trial->program->driver;
		if (!kvm && !driver->can_emulate)
			continue;
		if (try_program(trial, err) == 0) {
			log_info("using %s %s, %s", driver->name, platform->vmm_version, how);
			return 0;
		}
		error_wrap(err, "cannot use %s %s", driver->name, how);
		/* QEMU goes on to emulate, which has a warning of its own. */
		bool is_passed_over = trial->program->fd >= 0 && !driver->can_emulate;
		log_line(is_passed_over ? "warning" : "info", "%s", err->text);
	}
	return -1;
}

int platform_choose(struct host *host, struct template_cache *templates,
		    const struct local_options *options, const char *image,
		    struct manifest *manifest, struct error *err)
{
	*manifest = (struct manifest){ .platform.cpu = cpu_identity(), .size = default_vm_size };
	text_copy(manifest->image.hex, image);
	struct trial trial = {
		.host = host,
		.templates = templates,
		.options = options,
		.manifest = manifest,
	};
	if (fiber_offload(import_guest_files, &trial, err) < 0)
		return -1;

	error_set(err, ERR_INVALID, "that VMM does not have that accelerator");
	if (options->try_kvm && try_accelerator(&trial, true, err) == 0)
		return 0;
	if (!options->try_emulation)
		return -1;
	return try_accelerator(&trial, false, err);
}
