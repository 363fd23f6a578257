/* Firecracker, through the HTTP API that its firecracker.yaml specifies. The agent's stream is a
 * vsock connection, which is reset by every snapshot and every resume.
 *
 * A snapshot holds the devices that boot() defined. What load() says of them must suit every
 * snapshot, or it takes a new manifest format (node/storage/manifest.h). */
#include <unistd.h>

#include "base/fiber.h"
#include "base/file.h"
#include "base/json.h"
#include "http/message.h"
#include "vmm/cpu.h"
#include "vmm/driver.h"
#include "wire/agent_protocol.h"
#include "wire/launcher_protocol.h"

#define API_SOCKET "api.sock"
#define VSOCK_SOCKET "vsock.sock"
#define GUEST_CID 3
#define INTERFACE "eth0"

#define RELEASE "v1.18.0"
#define RELEASE_FILE "firecracker-" RELEASE "-x86_64"

static const struct {
	const char *name;
	bool writable;
} drives[] = { { VM_IMAGE, false }, { VM_MODULES, false }, { VM_DISK, true } };

/* Minor releases keep the API. Their snapshot formats differ, but a snapshot pins its VMM.
 * In 1.16.0 the vsock can stall after a restore. */
static bool read_version(const char *output, char *version, size_t size)
{
	unsigned release = version_after(output, "Firecracker v", version, size);
	return release >= 1016 && release < 2000 && !text_after(version, "1.16.0");
}

static void command_line(const struct vm *vm, bool restoring, struct strings *argv)
{
	strings_add_all(argv, STRINGS("/firecracker", "--api-sock", (CELL_RUN "/" API_SOCKET),
				      "--level", "Error"));
}

static int exchange(struct vm *vm, const struct http_request *request, int64_t deadline,
		    json_t **reply, struct error *err)
{
	if (!vm->control)
		vm->control = vm_dial(vm, API_SOCKET, deadline, err);
	if (!vm->control)
		return -1;
	scoped(h1_head) head = { 0 };
	if (http_ask(vm->control, request, &head, deadline, err) < 0)
		return -1;
	scoped(buffer) body = { 0 };
	if (http_read_all(vm->control, &head.body, VMM_REPLY_MAX, &body, deadline, err) < 0)
		return -1;
	json_auto_t *json = NULL;
	if (body.len)
		json = json_parse(buffer_bytes(&body), err);
	const char *fault = json_get_text(json, "fault_message");
	if (head.status >= 300)
		return error_set(err, ERR_INTERNAL, "%s", fault ? fault : "refused");
	if (reply)
		*reply = json_incref(json);
	return 0;
}

/* Takes `body`, which may be NULL, as may `reply`. */
static int call(struct vm *vm, const char *method, const char *path, json_t *body, json_t **reply,
		struct error *err)
{
	json_auto_t *owned_body = body;
	scoped(buffer) text = { 0 };
	if (owned_body)
		json_write(owned_body, &text);
	struct http_request request = {
		.method = method,
		.target = path,
		.host = "localhost",
		.content_type = owned_body ? "application/json" : NULL,
		.body = buffer_bytes(&text),
	};
	bool is_save = text_equal(path, "/snapshot/create");
	int64_t timeout = is_save ? VMM_SAVE_TIMEOUT : VMM_REPLY_TIMEOUT;
	if (exchange(vm, &request, deadline_in(timeout), reply, err) == 0)
		return 0;
	/* A late reply could be taken for the next one's, so the connection goes. */
	stream_free(take(vm->control));
	return error_wrap(err, "Firecracker: %s %s", method, path);
}

static int put(struct vm *vm, const char *path, json_t *body, struct error *err)
{
	return call(vm, "PUT", path, body, NULL, err);
}

static int patch(struct vm *vm, const char *path, json_t *body, struct error *err)
{
	return call(vm, "PATCH", path, body, NULL, err);
}

/* A token bucket of size 0 is no limit. */
static json_t *bucket(uint64_t per_second)
{
	return json_pack("{sI si}", "size", (json_int_t)per_second, "refill_time", 1000);
}

/* A snapshot brings back the limits that it was saved with, so they are set after every start. */
static int apply_rates(struct vm *vm, struct error *err)
{
	FOREACH(drive, drives) {
		json_t *limits = json_pack("{ss s{so so}}", "drive_id", drive->name, "rate_limiter",
					   "bandwidth", bucket(MIB(vm->rates.disk_mib_per_s)),
					   "ops", bucket(vm->rates.disk_iops));
		if (patch(vm, path_of("/drives/%s", drive->name).text, limits, err) < 0)
			return -1;
	}
	json_auto_t *each_way =
		json_pack("{so}", "bandwidth", bucket(MIB(vm->rates.network_mib_per_s)));
	json_t *limits = json_pack("{ss sO sO}", "iface_id", INTERFACE, "rx_rate_limiter", each_way,
				   "tx_rate_limiter", each_way);
	return patch(vm, "/network-interfaces/" INTERFACE, limits, err);
}

/* Releases before 1.17 refuse a drive that has the setting, and so do most builds of 1.17.0-dev. */
static int ask_if_it_discards(struct vm *vm, bool *discards, struct error *err)
{
	json_auto_t *reply = NULL;
	if (call(vm, "GET", "/version", NULL, &reply, err) < 0)
		return -1;
	const char *text = json_get_text(reply, "firecracker_version");
	char version[32];
	unsigned release = version_after(text ? text : "", "", version, sizeof(version));
	*discards = release >= 1017 && !text_equal(version, "1.17.0-dev");
	return 0;
}

// clang-format off
static int add_drives(struct vm *vm, struct error *err)
{
	bool discards;
	if (ask_if_it_discards(vm, &discards, err) < 0)
		return -1;
	FOREACH(drive, drives) {
		json_t *settings = json_pack("{ss so sb sb ss}",
			"drive_id", drive->name,
			"path_on_host", json_sprintf("/%s", drive->name),
			"is_root_device", false,
			"is_read_only", !drive->writable,
			"cache_type", drive->writable ? "Writeback" : "Unsafe"); /* Unsafe never flushes */
		if (drive->writable && discards)
			json_object_set_new(settings, "discard", json_true());
		if (put(vm, path_of("/drives/%s", drive->name).text, settings, err) < 0)
			return -1;
	}
	return 0;
}

/* `flags` replaces KVM's own for the leaf, where 1 says that its subleaves differ. */
static json_t *without_features(const struct cpu_features *features)
{
	char bitmap[] = "0bxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx";
	for (unsigned bit = 0; bit < 32; bit++)
		if (features->bits >> bit & 1)
			bitmap[strlen(bitmap) - 1 - bit] = '0';
	return json_pack("{so so si s[{ss ss}]}",
		"leaf", json_sprintf("0x%x", features->leaf),
		"subleaf", json_sprintf("0x%x", features->subleaf),
		"flags", features->has_subleaves,
		"modifiers", "register", features->reg, "bitmap", bitmap);
}

/* Firecracker refuses to change a leaf that the host does not have. */
static int mask_cpu(struct vm *vm, struct error *err)
{
	json_t *modifiers = json_array();
	for (const struct cpu_features *row = cpu_mask; row->bits; row++)
		if (cpu_has_leaf(row->leaf, row->subleaf))
			json_array_append_new(modifiers, without_features(row));
	return put(vm, "/cpu-config", json_pack("{so}", "cpuid_modifiers", modifiers), err);
}

/* The balloon is never inflated: it only lets the guest say which memory it has freed. */
static int add_balloon(struct vm *vm, struct error *err)
{
	return put(vm, "/balloon", json_pack("{si sb sb}",
			"amount_mib", 0, "deflate_on_oom", false, "free_page_reporting", true), err);
}

static int add_hotplug_region(struct vm *vm, struct error *err)
{
	return put(vm, "/hotplug/memory", json_pack("{sI}",
			"total_size_mib", (json_int_t)vm->hotplug.region_mib), err);
}

static int set_size(struct vm *vm, struct error *err)
{
	return put(vm, "/machine-config", json_pack("{sI sI sb sb}",
			"vcpu_count", (json_int_t)vm->size.vcpu,
			"mem_size_mib", (json_int_t)vm->size.memory_mib,
			"smt", false,
			"track_dirty_pages", true), err);
}

static int set_boot_source(struct vm *vm, struct error *err)
{
	return put(vm, "/boot-source", json_pack("{ss ss ss}",
			"kernel_image_path", "/" VM_KERNEL,
			"initrd_path", "/" VM_INITRAMFS,
			"boot_args", GUEST_KERNEL_ARGUMENTS
				" reboot=k airlock_link=vsock airlock_disk=retry"), err);
}

static int add_network(struct vm *vm, struct error *err)
{
	return put(vm, "/network-interfaces/" INTERFACE, json_pack("{ss ss ss}",
			"iface_id", INTERFACE,
			"host_dev_name", CELL_TAP,
			"guest_mac", VM_MAC), err);
}

static int add_vsock(struct vm *vm, struct error *err)
{
	return put(vm, "/vsock", json_pack("{si ss}",
			"guest_cid", GUEST_CID,
			"uds_path", CELL_RUN "/" VSOCK_SOCKET), err);
}

static int start_instance(struct vm *vm, struct error *err)
{
	return put(vm, "/actions", json_pack("{ss}", "action_type", "InstanceStart"), err);
}

static int boot(struct vm *vm, struct error *err)
{
	static int (*const steps[])(struct vm *, struct error *) = {
		set_size, set_boot_source, mask_cpu, add_drives, add_balloon, add_network, add_vsock,
		add_hotplug_region, start_instance, apply_rates,
	};
	FOREACH(step, steps)
		if ((*step)(vm, err) < 0)
			return -1;
	return 0;
}

/* Without tracking, a later diff would hold every page that is in the host's cache. */
static int load(struct vm *vm, struct error *err)
{
	if (put(vm, "/snapshot/load", json_pack("{ss s{ss ss} sb sb}",
			"snapshot_path", "/" VM_STATE,
			"mem_backend", "backend_type", "File", "backend_path", "/" VM_MEMORY,
			"track_dirty_pages", true,
			"resume_vm", false), err) < 0)
		return -1;
	vm->just_loaded = true;
	return apply_rates(vm, err);
}

/* Into a file that has the memory's size, Firecracker merges a diff in place. But it hands over
 * each written page only once, even if that save then fails. */
static int save(struct vm *vm, const struct vm_memory *memory, struct error *err)
{
	return put(vm, "/snapshot/create", json_pack("{ss ss ss}",
		"snapshot_type", memory->tried_before ? "Full" : "Diff",
		"snapshot_path", "/" VM_NEXT_STATE,
		"mem_file_path", "/" VM_NEXT_MEMORY), err);
}
// clang-format on

static int sync_next(void *memory, struct error *err)
{
	if (fdatasync(((struct vm_memory *)memory)->next) < 0)
		return error_sys(err, "copy the memory");
	return 0;
}

/* Firecracker syncs the file while the guest is paused, and would wait for our copy too. */
static int prepare_save(struct vm *vm, struct vm_memory *memory, struct error *err)
{
	return fiber_offload(sync_next, memory, err);
}

/* Up to 1.18, a vCPU can be saved before it has finished an MMIO read or a port access, which it
 * then repeats after a restore (its pull request 6254). That is harmless with these devices:
 * virtio's registers do not change when read, and at worst the console repeats a character. */
static int pause_vm(struct vm *vm, struct error *err)
{
	return patch(vm, "/vm", json_pack("{ss}", "state", "Paused"), err);
}

/* After every resume, Firecracker 1.16 holds back vsock data until the guest has acknowledged a
 * reset, but only a snapshot sends one (fixed in 1.17, where this does no harm). So ask for a
 * snapshot into a folder: that sends the reset, and fails before it writes or forgets anything. */
static int provoke_vsock_reset(struct vm *vm, struct error *err)
{
	if (pause_vm(vm, err) < 0)
		return -1;
	struct error intended;
	put(vm, "/snapshot/create",
	    json_pack("{ss ss}", "snapshot_path", "/", "mem_file_path", "/"), &intended);
	return 0;
}

static int resume_vm(struct vm *vm, struct error *err)
{
	if (!vm->just_loaded && provoke_vsock_reset(vm, err) < 0)
		return -1;
	vm->just_loaded = false;
	return patch(vm, "/vm", json_pack("{ss}", "state", "Resumed"), err);
}

static int status(struct vm *vm, enum vm_status *result, struct error *err)
{
	json_auto_t *instance = NULL;
	if (call(vm, "GET", "/", NULL, &instance, err) < 0)
		return -1;
	const char *state = json_get_text(instance, "state");
	if (text_equal(state, "Running"))
		*result = VM_RUNNING;
	else if (text_equal(state, "Paused"))
		*result = VM_PAUSED;
	else
		*result = VM_UNSTARTED;
	return 0;
}

/* Firecracker opens the file again, between two of the guest's requests. Since it is the same file,
 * the guest may have it mounted. */
static int grow_disk(struct vm *vm, struct error *err)
{
	json_t *drive = json_pack("{ss ss}", "drive_id", VM_DISK, "path_on_host", "/" VM_DISK);
	return patch(vm, "/drives/" VM_DISK, drive, err);
}

static int plug_memory(struct vm *vm, struct error *err)
{
	uint64_t mib = vm->hotplug.plugged_mib / HOTPLUG_BLOCK_MIB * HOTPLUG_BLOCK_MIB;
	json_t *request = json_pack("{sI}", "requested_size_mib", (json_int_t)mib);
	return patch(vm, "/hotplug/memory", request, err);
}

static bool may_have_stalled(const struct vm *vm, bool disk_is_low)
{
	return false;
}

/* Firecracker answers "OK PORT" once the guest has accepted, and hangs up if nothing listens. */
static int ask_for_agent(struct stream *stream, int64_t deadline, struct error *err)
{
	struct path request = path_of("CONNECT %d\n", AGENT_VSOCK_PORT);
	if (stream_write(stream, bytes_of_text(request.text), deadline, err) < 0)
		return -1;
	struct bytes answer;
	if (stream_read_line(stream, "\n", 32, &answer, deadline, err) < 0)
		return -1;
	if (answer.len <= 3 || memcmp(answer.at, "OK ", 3) != 0)
		return error_set(err, ERR_UNAVAILABLE, "refused");
	return 0;
}

static struct stream *connect_agent(struct vm *vm, int64_t deadline, struct error *err)
{
	for (int64_t started = now_ms();;) {
		owned(stream) stream = vm_dial(vm, VSOCK_SOCKET, deadline, err);
		if (!stream)
			return NULL;
		if (ask_for_agent(stream, deadline, err) == 0)
			return take(stream);
		if (vm_wait_to_retry(vm, started, deadline, err) < 0) {
			error_wrap(err, "reach the guest's agent");
			return NULL;
		}
	}
}

const struct vmm_driver firecracker_driver = {
	.name = "firecracker",
	.program = "firecracker",
	.supported_versions = "1.16.1 or a later 1.x",
	.how_to_install =
		"run `curl -fL "
		"https://github.com/firecracker-microvm/firecracker/releases/download/" RELEASE
		"/" RELEASE_FILE ".tgz | tar -xz && sudo install release-" RELEASE
		"-x86_64/" RELEASE_FILE " /usr/local/bin/firecracker`",
	.overhead_mib = 16,
	.hotplug_mib = 16384,
	.can_limit_network = true,
	.depends_on_kernel = true,
	.wants_own_copy = true,
	.read_version = read_version,
	.command_line = command_line,
	.boot = boot,
	.load = load,
	.pause = pause_vm,
	.resume = resume_vm,
	.status = status,
	.grow_disk = grow_disk,
	.plug_memory = plug_memory,
	.may_have_stalled = may_have_stalled,
	.prepare_save = prepare_save,
	.save = save,
	.connect_agent = connect_agent,
};
