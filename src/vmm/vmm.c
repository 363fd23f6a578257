#include "vmm/vmm.h"

#include <poll.h>

#include "base/file.h"
#include "base/subprocess.h"
#include "vmm/cpu.h"
#include "vmm/saved_pages.h"

const struct vmm_driver *const vmm_drivers[] = { &firecracker_driver, &qemu_driver, NULL };

const struct vmm_driver *vmm_driver_named(const char *name)
{
	for (const struct vmm_driver *const *driver = vmm_drivers; *driver; driver++)
		if (text_equal((*driver)->name, name))
			return *driver;
	return NULL;
}

int kvm_check(struct error *err)
{
	if (!cpu_has_virtualization())
		return error_set(err, ERR_PRECONDITION,
				 "the CPU offers neither vmx nor svm (turn on virtualisation "
				 "in the firmware or, in a VM, nested virtualisation)");
	if (!file_exists(AT_FDCWD, "/dev/kvm"))
		return error_set(err, ERR_PRECONDITION,
				 "there is no /dev/kvm (run `sudo modprobe kvm_intel` or "
				 "`sudo modprobe kvm_amd`; give a container `--device /dev/kvm`)");
	return 0;
}

int vmm_check_version(const struct vmm_driver *driver, const char *program, char *version,
		      size_t size, struct error *err)
{
	scoped(buffer) output = { 0 };
	if (subprocess_run(STRINGS(program, "--version"), &output, err) < 0)
		return -1;
	if (!driver->read_version(buffer_text(&output), version, size))
		return error_set(err, ERR_PRECONDITION, "%s is version %s, and Airlock needs %s",
				 driver->program, *version ? version : "unknown",
				 driver->supported_versions);
	return 0;
}

const char *isolation_summary(bool kvm)
{
	if (kvm)
		return "each guest is confined by KVM, and its VMM by a jail";
	return "guests are emulated, which QEMU does not count as a security boundary: "
	       "the jail around each QEMU is the boundary";
}

void vm_clear(struct vm *vm)
{
	saved_pages_free(take(vm->saved_pages));
	stream_free(take(vm->control));
	stream_free(take(vm->early_agent_link));
}

bool vm_alive(const struct vm *vm)
{
	return poll(&(struct pollfd){ .fd = vm->pidfd, .events = POLLIN }, 1, 0) <= 0;
}
