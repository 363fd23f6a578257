#include "vmm/driver.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/subprocess.h"
#include "net/socket.h"
#include "vmm/cpu.h"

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

void vm_disconnect(struct vm *vm)
{
	stream_free(take(vm->control));
	stream_free(take(vm->early_agent_link));
}

bool vm_alive(const struct vm *vm)
{
	return poll(&(struct pollfd){ .fd = vm->pidfd, .events = POLLIN }, 1, 0) <= 0;
}

int vm_wait_to_retry(const struct vm *vm, int64_t started, int64_t deadline, struct error *err)
{
	if (!vm_alive(vm))
		return error_set(err, ERR_UNAVAILABLE, "the VMM has exited");
	if (now_ms() >= deadline || !fiber_sleep(lesser(1 + (now_ms() - started) / 50, 100)))
		return error_set(err, ERR_TIMEOUT, "timed out");
	return 0;
}

struct stream *vm_dial(const struct vm *vm, const char *name, int64_t deadline, struct error *err)
{
	for (int64_t started = now_ms();;) {
		struct stream *stream = unix_connect_at(vm->run_dir, name, err);
		if (stream ||
		    (err->errnum != ENOENT && err->errnum != ECONNREFUSED && err->errnum != EAGAIN))
			return stream;
		if (vm_wait_to_retry(vm, started, deadline, err) < 0)
			return NULL;
	}
}

unsigned version_after(const char *output, const char *prefix, char *version, size_t size)
{
	const char *at = text_after(output, prefix);
	at = at ? at : "";
	text_format(version, size, "%.*s", (int)strspn(at, DIGITS LETTERS ".-"), at);
	char *end;
	unsigned long major = strtoul(version, &end, 10);
	return *end == '.' ? (unsigned)(major * 1000 + strtoul(end + 1, NULL, 10)) : 0;
}
