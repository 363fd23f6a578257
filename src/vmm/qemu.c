/* QEMU's microvm machine, on KVM or emulated. The agent's stream is a virtio-serial port.
 *
 * The command line defines the machine that snapshots are loaded into: changing a device means a
 * new manifest format (node/storage/manifest.h), with this one kept for the snapshots that users
 * have. */
#include <inttypes.h>

#include "vmm/cpu.h"
#include "vmm/driver.h"
#include "vmm/private_pages.h"
#include "vmm/qmp.h"
#include "wire/launcher_protocol.h"

#define AGENT_SOCKET "agent.sock"

/* Before 8.2, QEMU opens a private memory file for writing. */
static bool read_version(const char *output, char *version, size_t size)
{
	return version_after(output, "QEMU emulator version ", version, size) >= 8002;
}

static void add_drive(const struct vm *vm, const char *name, bool writable, struct strings *argv)
{
	strings_add(argv, "-drive");
	/* A guest that was told of a full host disk would abort its journal, so QEMU stops instead.
	 * It also stops at a damaged block, so that the sandbox can fail with the file's name.
	 * By default every restore would throw the shared images out of the host's cache. */
	strings_add(argv,
		    "if=none,id=%s,file=/%s,format=raw,file.locking=off,file.drop-cache=off,%s,"
		    "rerror=stop,throttling.iops-total=%" PRIu64 ",throttling.bps-total=%" PRIu64,
		    name, name, writable ? "discard=unmap,werror=enospc" : "readonly=on",
		    vm->rates.disk_iops, MIB(vm->rates.disk_mib_per_s));
	strings_add(argv, "-device");
	strings_add(argv, "virtio-blk-device,drive=%s", name);
}

static void add_boot_source(const struct vm *vm, struct strings *argv)
{
	strings_add_all(argv, STRINGS("-kernel", ("/" VM_KERNEL), "-initrd", ("/" VM_INITRAMFS),
				      "-append"));
	/* An emulated guest reads the host's TSC, and has no steady timer to measure it against. */
	if (vm->kvm)
		strings_add(argv, "%s reboot=t", GUEST_KERNEL_ARGUMENTS);
	else
		strings_add(argv, "%s reboot=t tsc_early_khz=%" PRIu64, GUEST_KERNEL_ARGUMENTS,
			    cpu_tsc_khz());
}

static void command_line(const struct vm *vm, bool restoring, struct strings *argv)
{
	// clang-format off
	strings_add_all(argv, STRINGS(
		"/qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot",
		"-display", "none", "-L", "/lib",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		/* The kernel never sets up the PIC here, so a tick of the PIT would come as vector 0. */
		"-machine", ("microvm,memory-backend=ram,acpi=on,rtc=on,pic=off,pit=off,pcie=off,usb=off,"
			     "mem-merge=off,dump-guest-core=off,suppress-vmdesc=on"),
		"-accel", vm->kvm ? "kvm" : "tcg,tb-size=64",
		/* Nested virtualisation would put much more of the host's KVM in a guest's reach. A
		 * guest that is told of fast string moves copies byte by byte, which emulates slowly. */
		"-cpu", vm->kvm ? "host,-vmx,-svm" : "max,-svm,-erms,-fsrm,-fzrm,-fsrs,-fsrc",
		"-global", "virtio-mmio.force-legacy=off",
		"-global", "migration.send-configuration=off",
		"-qmp", ("unix:" CELL_RUN "/" QMP_SOCKET ",server=on,wait=off"),
		"-chardev", ("file,id=console,append=on,path=" CELL_RUN "/" CELL_CONSOLE),
		"-serial", "chardev:console",
		"-chardev", ("socket,id=agent,server=on,wait=off,path=" CELL_RUN "/" AGENT_SOCKET),
		"-device", "virtio-serial-device,max_ports=2",
		"-device", "virtserialport,chardev=agent,nr=1",
		"-netdev", ("tap,id=net,script=no,downscript=no,ifname=" CELL_TAP),
		"-device", ("virtio-net-device,netdev=net,mac=" VM_MAC)));
	// clang-format on
	add_drive(vm, VM_IMAGE, false, argv);
	add_drive(vm, VM_MODULES, false, argv);
	add_drive(vm, VM_DISK, true, argv);
	strings_add(argv, "-smp");
	strings_add(argv, "%" PRIu64, vm->size.vcpu);
	strings_add(argv, "-m");
	strings_add(argv, "%" PRIu64 "M", vm->size.memory_mib);
	strings_add(argv, "-object");
	strings_add(argv,
		    "memory-backend-file,id=ram,size=%" PRIu64 "M,mem-path=/" VM_MEMORY
		    ",share=off,readonly=on,rom=off",
		    vm->size.memory_mib);
	if (restoring)
		strings_add_all(argv, STRINGS("-S", "-incoming", "defer"));
	else
		add_boot_source(vm, argv);
}

/* Of writes, only those to a full disk stop the guest, and their status is "nospace". */
static int find_unreadable_drive(struct vm *vm, struct error *err)
{
	static const char *const names[] = { VM_IMAGE, VM_MODULES, VM_DISK };
	json_auto_t *drives = NULL;
	if (qmp_execute(vm, "query-block", NULL, &drives, err) < 0)
		return -1;
	size_t index;
	json_t *drive;
	json_array_foreach(drives, index, drive) {
		if (!text_equal(json_get_text(drive, "io-status"), "failed"))
			continue;
		FOREACH(name, names)
			if (text_equal(json_get_text(drive, "device"), *name))
				vm->unreadable_drive = *name;
	}
	return 0;
}

static int status(struct vm *vm, enum vm_status *result, struct error *err)
{
	json_auto_t *reply = NULL;
	vm->has_failed_write = false;
	if (qmp_execute(vm, "query-status", NULL, &reply, err) < 0)
		return -1;
	const char *name = json_get_text(reply, "status");
	if (text_equal(name, "io-error") && find_unreadable_drive(vm, err) < 0)
		return -1;
	/* It is an internal error to KVM if it cannot read a page of the guest's memory. */
	if (vm->unreadable_drive || text_equal(name, "internal-error"))
		vm->is_broken = true;

	if (vm->is_broken)
		*result = VM_BROKEN;
	else if (text_equal(name, "inmigrate"))
		*result = VM_UNSTARTED;
	else if (text_equal(name, "io-error"))
		*result = VM_STALLED;
	else if (json_get_bool(reply, "running"))
		*result = VM_RUNNING;
	else
		*result = VM_PAUSED;
	if (*result == VM_STALLED)
		vm->has_failed_write = true;
	return 0;
}

/* A stall is announced by an event, which is either unread or was read during a command. */
static bool may_have_stalled(const struct vm *vm, bool disk_is_low)
{
	if (!vm->control)
		return disk_is_low;
	if (vm->has_failed_write || vm->is_broken)
		return true;
	return stream_peek(vm->control).len || !stream_is_quiet(vm->control);
}

/* QEMU boots by itself; its first answer shows that it has accepted the machine. */
static int boot(struct vm *vm, struct error *err)
{
	enum vm_status ignored;
	return status(vm, &ignored, err);
}

/* With the port connected as it was when saved, the guest has no hang-up to work through. */
static int load(struct vm *vm, struct error *err)
{
	vm->early_agent_link = vm_dial(vm, AGENT_SOCKET, deadline_in(VMM_REPLY_TIMEOUT), err);
	if (!vm->early_agent_link)
		return -1;
	return qmp_load_state(vm, err);
}

static int pause_vm(struct vm *vm, struct error *err)
{
	return qmp_execute(vm, "stop", NULL, NULL, err);
}

static int resume_vm(struct vm *vm, struct error *err)
{
	return qmp_execute(vm, "cont", NULL, NULL, err);
}

static int grow_disk(struct vm *vm, struct error *err)
{
	json_t *drive =
		json_pack("{ss sI}", "device", VM_DISK, "size", (json_int_t)MIB(vm->size.disk_mib));
	return qmp_execute(vm, "block_resize", drive, NULL, err);
}

/* A migration would write out all of a privately mapped memory. Despite its name, this command
 * works without Xen, and saves everything else. */
static int save(struct vm *vm, const struct vm_memory *memory, struct error *err)
{
	json_t *target = json_pack("{ss sb}", "filename", "/" VM_NEXT_STATE, "live", false);
	if (qmp_execute(vm, "xen-save-devices-state", target, NULL, err) < 0)
		return -1;
	return private_pages_save(vm, memory, err);
}

static int ask_if_agent_is_connected(struct vm *vm, bool *is_connected, struct error *err)
{
	json_auto_t *devices = NULL;
	if (qmp_execute(vm, "query-chardev", NULL, &devices, err) < 0)
		return -1;
	*is_connected = false;
	size_t index;
	json_t *device;
	json_array_foreach(devices, index, device) {
		const char *address = json_get_text(device, "filename");
		if (address && text_equal(json_get_text(device, "label"), "agent"))
			*is_connected = !text_after(address, "disconnected:");
	}
	return 0;
}

static int await_hangup(struct vm *vm, struct error *err)
{
	stream_free(take(vm->early_agent_link));
	int64_t started = now_ms();
	for (;;) {
		bool is_connected;
		if (ask_if_agent_is_connected(vm, &is_connected, err) < 0)
			return -1;
		if (!is_connected)
			return 0;
		if (vm_wait_to_retry(vm, started, started + VMM_REPLY_TIMEOUT, err) < 0)
			return -1;
	}
}

static struct stream *connect_agent(struct vm *vm, int64_t deadline, struct error *err)
{
	if (vm->early_agent_link)
		return take(vm->early_agent_link);
	return vm_dial(vm, AGENT_SOCKET, deadline, err);
}

const struct vmm_driver qemu_driver = {
	.name = "qemu",
	.program = "qemu-system-x86_64",
	.supported_versions = "8.2 or newer",
	.how_to_install = "run `make setup`, or install qemu-system-x86 (on Debian 12, from "
			  "bookworm-backports)",
	.data_folders =
		STRINGS("/usr/share/qemu", "/usr/share/seabios", "/usr/lib/x86_64-linux-gnu/qemu"),
	.data_files = STRINGS("bios-microvm.bin", "pvh.bin", "linuxboot_dma.bin", "kvmvapic.bin",
			      "accel-tcg-x86_64.so"),
	.overhead_mib = 96, /* most of it the emulator's cache of translated code */
	.can_emulate = true,
	.can_limit_save = true,
	.stalls_on_full_disk = true,
	.stops_at_failed_read = true,
	.read_version = read_version,
	.command_line = command_line,
	.boot = boot,
	.load = load,
	.pause = pause_vm,
	.resume = resume_vm,
	.status = status,
	.grow_disk = grow_disk,
	.may_have_stalled = may_have_stalled,
	.prepare_save = private_pages_prepare,
	.save = save,
	.await_hangup = await_hangup,
	.connect_agent = connect_agent,
};
