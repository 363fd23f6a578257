/* Everything that the daemon can ask of the launcher, which is root. One packet asks and one
 * answers. The daemon never names a host path: it passes descriptors of files that it owns. */
#pragma once

#define LAUNCHER_VERSION 7
#define LAUNCHER_SOCKET_FD 3
#define LAUNCHER_LOCK_FD 4
#define LAUNCHER_OWN_VOLUMES_FD 5 /* in the data folder */
#define LAUNCHER_NEW_VOLUMES_FD 6 /* under --volume-dir, or else the same */

/* A cell's sockets and its console file live in this small file system of its own. */
#define CELL_RUN "/run"
#define CELL_CONSOLE "console"
#define CELL_TAP "tap0"
#define CELL_TAP_MAC "06:00:a9:fe:00:16"
/* What a gateway starts with. The daemon passes the first three and the last, and the launcher
 * makes the others. */
enum {
	GATEWAY_LOG_FD = 2,
	GATEWAY_CONTROL_FD,
	GATEWAY_DNS_BINDINGS_FD,
	GATEWAY_TCP_FD,
	GATEWAY_UDP_FD,
	GATEWAY_RAW_FD,
	GATEWAY_TRAFFIC_FD, /* wire/recording.h; it means nothing unless the settings say so */
};
#define GATEWAY_PASSED_FDS 4

#define CELL_ID_MAX 47
/* A VMM has a thread per vCPU, and QEMU up to 64 more for disk I/O. */
#define CELL_TASKS_MAX 160
#define CELLS_MAX 8192

enum launcher_request {
	LAUNCHER_HELLO = 1,   /* VERSION */
	LAUNCHER_NEXT = 2,    /* CURSOR -> ID, CURSOR; no ID after the last cell */
	LAUNCHER_START = 3,   /* ID, the limits, KVM, ARG..., GRANT... with a descriptor each */
	LAUNCHER_OPEN = 4,    /* ID -> a pidfd and CELL_RUN */
	LAUNCHER_MEMORY = 5,  /* ID -> the VMM's maps, pagemap and mem, for reading */
	LAUNCHER_KILL = 6,    /* ID */
	LAUNCHER_RELEASE = 7, /* ID; EBUSY until the cell's processes are gone */
	/* ID, ARG..., FILE_BYTES, GRANT... with a descriptor each, and then the gateway's. If the
	 * cell has a gateway, that one is killed, and the answer is EBUSY until it is gone. */
	LAUNCHER_GATEWAY = 8,
	LAUNCHER_USAGE = 9,  /* ID -> CPU_USEC, MEMORY_BYTES, TASKS, GUEST_SENT, GUEST_RECEIVED */
	LAUNCHER_WEIGH = 10, /* ID, YIELDS: the least share of the processors, or the usual */
	/* CURSOR and a file -> CURSOR and a file that holds a batch of wire/extents.h */
	LAUNCHER_EXTENTS = 11,
	LAUNCHER_RAISE_LIMITS = 12, /* ID, MEMORY_BYTES, FILE_BYTES */
	/* As LAUNCHER_START, for a file server: also VOLUME, ACCESS, CREATES, and its descriptors.
	 */
	LAUNCHER_FILESERVER = 13,
	LAUNCHER_REMOVE_VOLUME = 14, /* VOLUME, whose folder is empty */
};

enum launcher_field {
	LF_REQUEST = 1,
	LF_ERROR = 2,
	LF_ERRNO = 3,
	LF_VERSION = 4,
	LF_CURSOR = 5,
	LF_ID = 6,
	LF_CPU_PERCENT = 7,
	LF_MEMORY_BYTES = 8,
	LF_FILE_BYTES = 9,
	LF_KVM = 10,
	LF_ARG = 11,
	LF_GRANT = 12, /* NAME, ACCESS */
	LF_NAME = 13,
	LF_ACCESS = 14,
	LF_CPU_USEC = 15,
	LF_TASKS = 16,
	LF_GUEST_SENT = 17,
	LF_GUEST_RECEIVED = 18,
	LF_YIELDS = 19,
	LF_VOLUME = 20,
	LF_CREATES = 21,
};

enum grant_access { GRANT_READ = 0, GRANT_WRITE = 1, GRANT_EXECUTE = 2 };
