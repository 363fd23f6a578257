#include "node/local/platform_choice.h"

#include "base/log.h"
#include "node/storage/artifacts.h"

struct import {
	const struct vmm_program *program;
	struct platform *platform;
};

static int import_vmm(void *arg, struct error *err)
{
	const struct import *job = arg;
	const struct vmm_driver *driver = job->program->driver;
	struct platform *platform = job->platform;
	struct bundle_source source = {
		job->program->fd,
		driver->program,
		driver->data_folders,
		driver->data_files,
	};
	if (artifact_import_bundle(&source, &platform->vmm, err) < 0)
		return -1;
	struct path pinned =
		path_of("%s/%s", artifact_path(platform->vmm.hex).text, driver->program);
	return vmm_check_version(driver, pinned.text, platform->vmm_version,
				 sizeof(platform->vmm_version), err);
}

static int start_one(struct template_cache *cache, const struct manifest *trial, struct error *err)
{
	struct machine machine = machine_of(cache->host, id_new("trial-").text);
	machine.files.manifest = *trial;
	struct error also;
	int result = template_cache_clone(cache, &machine, true, err);
	if (machine_destroy(&machine, result < 0 ? &also : err) < 0)
		return -1;
	return result;
}

static int try_platform(struct template_cache *cache, const struct vmm_program *program, bool kvm,
			struct manifest *trial, struct error *err)
{
	trial->platform.driver = program->driver;
	trial->platform.kvm = kvm;
	if (kvm && kvm_check(err) < 0)
		return -1;
	if (program->fd < 0)
		return error_set(err, ERR_PRECONDITION, "%s", program->why_missing.text);
	if (host_allows(cache->host, &trial->platform, err) < 0 ||
	    fiber_offload(import_vmm, &(struct import){ program, &trial->platform }, err) < 0)
		return -1;
	/* A cached snapshot stands for a boot that worked, but may have been damaged since. */
	if (template_cache_has(trial)) {
		if (start_one(cache, trial, err) == 0)
			return 0;
		log_warning("booting the template again: %s", err->text);
		if (template_cache_forget(trial, err) < 0)
			return -1;
	}
	return start_one(cache, trial, err);
}

int platform_choose(struct template_cache *cache, const struct local_options *options,
		    struct manifest *trial, struct error *err)
{
	error_set(err, ERR_INVALID, "that VMM does not have that accelerator");
	for (int kvm = 1; kvm >= 0; kvm--) {
		if (!(kvm ? options->try_kvm : options->try_emulation))
			continue;
		for (size_t i = 0; i < options->program_count; i++) {
			const struct vmm_driver *driver = options->programs[i].driver;
			const char *how = kvm ? "on KVM" : "emulated";
			if (!kvm && !driver->can_emulate)
				continue;
			if (try_platform(cache, &options->programs[i], kvm, trial, err) == 0) {
				log_info("using %s %s, %s", driver->name,
					 trial->platform.vmm_version, how);
				return 0;
			}
			error_wrap(err, "cannot use %s %s", driver->name, how);
			/* QEMU goes on to emulate, which has a warning of its own. */
			bool is_passed_over = options->programs[i].fd >= 0 && !driver->can_emulate;
			log_line(is_passed_over ? "warning" : "info", "%s", err->text);
		}
	}
	return -1;
}
