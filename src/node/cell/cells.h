/* The daemon's side of the launcher: asks it to start, open and end cells. */
#pragma once

#include "base/text.h"
#include "base/watch.h"
#include "vmm/vmm.h"
#include "wire/launcher_protocol.h"
#include "wire/packet.h"

struct cells;

struct cells *cells_connect(int launcher_socket, struct error *err); /* takes the socket */
int cells_list(struct cells *cells, struct strings *ids, struct error *err);

struct cell_limits {
	uint64_t cpu_percent, memory_bytes, file_bytes;
	bool kvm;
};

/* A request to start a cell is built up in a packet. */
void cell_request_init(struct packet *request, const char *id, const struct cell_limits *limits,
		       const struct strings *argv);
int cell_request_grant(struct packet *request, const char *name, const char *path,
		       enum grant_access access, struct error *err);
int cells_start(struct cells *cells, const struct packet *request, struct error *err);

/* A request to start a gateway, which replaces any earlier one. The gateway's own descriptors are
 * added after the grants. */
void cell_gateway_request_init(struct packet *request, const char *id, const char *program,
			       uint64_t recording_bytes);
int cells_start_gateway(struct cells *cells, const struct packet *request, struct error *err);

/* A request to start a file server, for cells_start. Its descriptors are added after the grants. */
struct volume_access;
void cell_fileserver_request_init(struct packet *request, const char *id,
				  const struct cell_limits *limits, const struct strings *argv,
				  const struct volume_access *volume);
int cells_remove_volume(struct cells *cells, const char *volume, struct error *err);

/* The caller closes the descriptors that these two give it. */
int cells_open(struct cells *cells, const char *id, int *pidfd, int *run_dir, struct error *err);
int cells_open_memory(struct cells *cells, const char *id, struct vm_memory *memory,
		      struct error *err);

/* A cell that yields gets only the processor time that no other cell wants. */
int cells_set_yielding(struct cells *cells, const char *id, bool yields, struct error *err);

/* Of a cell that runs, and only those on memory and on the size of files. */
int cells_raise_limits(struct cells *cells, const char *id, const struct cell_limits *limits,
		       struct error *err);

/* An extent_lister (node/storage/extents.h), whose context is a `struct cells`. */
int cells_list_extents(void *cells, int file, uint64_t *cursor, struct buffer *extents,
		       struct error *err);

struct node_usage;
int cells_measure(struct cells *cells, const char *id, struct node_usage *usage, struct error *err);

/* Returns once nothing is left of the cell. A cell that does not exist is fine. */
int cells_destroy(struct cells *cells, const char *id, struct error *err);
