#include "node/machine/host.h"

#include <sys/stat.h>

void host_attach(struct host *host, const struct node_owner *owner)
{
	host->owner = owner;
	gateways_attach(&host->gateways, owner);
}

void host_leave(struct host *host)
{
	host->is_leaving = true;
	gateways_close(&host->gateways);
}

void host_report_change(const struct host *host, const char *sandbox)
{
	if (host->owner)
		host->owner->on_change(host->owner->change_context, sandbox);
}

void host_set_platform(struct host *host, const struct platform *platform)
{
	host->platform = *platform;
	host->is_ready = true;
	waitq_wake(&host->became_ready);
}

/* The caller may be a build that has been cancelled, whose plain waits return at once. */
void host_await_platform(struct host *host)
{
	while (!host->is_ready)
		waitq_wait_regardless(&host->became_ready);
}

int host_check_platform(const struct host *host, const struct platform *platform, struct error *err)
{
	if (host->is_leaving)
		return error_set(err, ERR_UNAVAILABLE, "the server is stopping");
	if (!platform->kvm && !host->emulation_allowed)
		return error_set(
			err, ERR_PRECONDITION,
			"emulation is no security boundary, so a server "
			"that listens beyond loopback uses it only with --allow-emulation");
	if (host->rates.network_mib_per_s && !platform->driver->can_limit_network)
		return error_set(err, ERR_PRECONDITION, "%s cannot enforce --network-bandwidth",
				 platform->driver->name);
	return 0;
}

/* A machine that ran while the others moved into the loop file is on another file system. */
static bool is_beside_machines(const struct machine_files *files)
{
	struct stat machines, folder;
	if (stat(MACHINES, &machines) < 0 || stat(files->folder, &folder) < 0)
		return true;
	return machines.st_dev == folder.st_dev;
}

uint64_t host_clone_mib(const struct host *host, const struct machine_files *source)
{
	if (host->has_reflinks && is_beside_machines(source))
		return 0;
	return disk_mib_of(files_bytes(source, VM_DISK));
}

int host_clone(struct host *host, files_step *step, const struct machine_files *files,
	       struct disk_claim *room, struct error *err)
{
	struct machine_files source = { 0 };
	text_copy(source.folder, files->source_folder);
	uint64_t mib = host_clone_mib(host, &source);
	int result = disk_claim_begin(room, host->capacity.disk_reserve_mib, mib, err);
	if (result == 0)
		result = files_offload(step, files, err);
	disk_claim_clear(room);
	return result;
}
