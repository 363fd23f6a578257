/* What a machine is made of, and so what its snapshot needs in order to run again. It is kept as
 * manifest.json in the machine's folder. */
#pragma once

#include "base/encoding.h"
#include "base/file.h"
#include "vmm/cpu.h"
#include "vmm/vmm.h"

/* The format covers the folder's layout and the drivers' virtual hardware too. */
#define MANIFEST_FORMAT 1
#define MANIFEST_FILE "manifest.json"

/* What a node boots new machines with. */
struct platform {
	const struct vmm_driver *driver;
	char vmm_version[32];
	bool kvm;
	struct cpu_identity cpu;
	struct digest vmm, kernel, initramfs, modules;
};

struct manifest {
	struct platform platform;
	struct digest image;
	struct vm_size size;
	struct vm_hotplug hotplug; /* of its last boot */
};

const char *platform_accelerator(const struct platform *platform); /* "kvm" or "tcg" */
struct path platform_program(const struct platform *platform); /* the VMM, among the artifacts */

uint64_t manifest_boot_memory_mib(const struct manifest *manifest);
/* The size of its memory file, which is also the most memory that it can have without a boot. */
uint64_t manifest_memory_span_mib(const struct manifest *manifest);

void manifest_write(const struct manifest *manifest, struct buffer *out);
int manifest_load(const char *folder, struct manifest *manifest, struct error *err);
void manifest_list_artifacts(const struct manifest *manifest, struct strings *digests);
