/* Starts and ends file servers (wire/fileserver_protocol.h), each in a cell of its own.
 *
 * The server of a mount holds its guest's locks. It therefore outlives the daemon, and outlives a
 * suspend if it has any. Its socket is the only record of it. */
#pragma once

#include "node/cell/cells.h"
#include "node/node.h"
#include "wire/fileserver_protocol.h"

struct volume_servers {
	struct cells *cells;
	struct digest program; /* its bundle */
	uint64_t reserve_bytes, era;
	unsigned for_api; /* how many run */
};

/* `program` is borrowed. */
int volume_servers_open(struct volume_servers *servers, struct cells *cells, int program,
			uint64_t reserve_mib, struct error *err);

/* The stream speaks wire/file_protocol.h, and its server ends with it. */
struct stream *volume_servers_open_for_api(struct volume_servers *servers,
					   const struct volume_access *volume, struct error *err);

/* What names a mount to its guest, which may come from a snapshot that has the same one. */
uint64_t share_id_of(const struct volume_mount *mount);

/* Starts the mount's server if it has none. The stream is for the guest. */
struct stream *volume_servers_connect(struct volume_servers *servers, const char *sandbox,
				      const struct volume_mount *mount, struct error *err);
void volume_servers_park(const char *sandbox, uint64_t share_id);

/* Ends a sandbox's servers. Those of `kept`, which may be NULL, stay. */
int volume_servers_end(struct volume_servers *servers, const char *sandbox,
		       const struct volume_mounts *kept, struct error *err);
int volume_servers_end_unless_locked(struct volume_servers *servers, const char *sandbox,
				     struct error *err);

bool cell_serves_mount(const char *cell_id);
