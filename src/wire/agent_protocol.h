/* What the daemon may ask of a guest's agent. Agents freeze into snapshots, so no number here
 * ever changes its meaning.
 *
 * The daemon asks and the agent answers once, with AGENT_DONE or AGENT_FAILED. The agent sends
 * nothing unasked: each AGENT_READ is one stream's credit for one reply, so a stalled reader
 * holds up nothing else. Every request but AGENT_SIGNAL is safe to repeat. */
#pragma once

#include "base/macros.h"

#define AGENT_OLDEST_VERSION 1
#define AGENT_NEWEST_VERSION 1

#define AGENT_VSOCK_PORT 1024

/* Every guest has the same address, on a link of its own. */
#define GUEST_ADDRESS "169.254.0.21"
#define GUEST_ROUTER "169.254.0.22"
#define GUEST_NETMASK "255.255.255.252"

#define GUEST_MEMORY_FOLDER "/dev/.airlock"      /* for what is no part of any image */
#define GUEST_TOOLS GUEST_MEMORY_FOLDER "/tools" /* see guest/tools */
#define GUEST_SSH_SERVER GUEST_TOOLS "/bin/ssh-server"
#define GUEST_OWN_FOLDER "/.airlock"             /* for what an image tells the agent */
#define GUEST_INIT_FILE GUEST_OWN_FOLDER "/init" /* ARG..., ENV..., SHARED_ENV */
#define GUEST_SYSTEMD "/lib/systemd/systemd"
#define GUEST_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

#define HOTPLUG_BLOCK_MIB 2 /* virtio-mem adds memory in blocks of this size */

#define AGENT_CHUNK_MAX KIB(64)
#define AGENT_READ_MAX MIB(1)
#define AGENT_INPUT_MAX KIB(256)
#define FILE_SERVICE_PORT 0 /* a guest stream to it speaks file_protocol.h */
#define AGENT_RUNNING_MAX 512
#define AGENT_EXITED_MAX 256
#define AGENT_SAMPLES_MAX 720
#define AGENT_INIT_WAIT_MAX SECONDS(150)
/* How long output stays held for a reader that has left, and for those of a daemon that is back. */
#define AGENT_DETACH_GRACE SECONDS(10)
#define AGENT_RECONNECT_GRACE SECONDS(30)
#define OR_ELSE_ROOT "?" /* after a user's name, for guests that may lack that user */

enum agent_message {
	AGENT_DONE = 1,
	AGENT_FAILED = 2, /* ERRNO, STEP */
	/* ENTROPY, TIME_NS, ROOT_CERTIFICATE, NEW_GATEWAY; for a new identity also HOST_NAME and
	 * MACHINE_ID; for a new environment ENV... and SHARED_ENV -> HAS_VOLUMES */
	AGENT_REFRESH = 3,
	/* ID, ARG..., ENV..., SHARED_ENV, CWD, USER, TIMEOUT_MS, SPARES_CHILDREN, STDIN; for a
	 * terminal also COLUMNS and ROWS -> PID */
	AGENT_SPAWN = 4,
	AGENT_READ = 5,     /* ID, AFTER -> FIRST, (STDOUT | STDERR)..., at the end PROCESS */
	AGENT_DETACH = 6,   /* ID */
	AGENT_INPUT = 7,    /* ID, OFFSET, DATA, CLOSE -> OFFSET, once the pipe has it all */
	AGENT_SIGNAL = 8,   /* ID, SIGNAL, WHOLE_TREE */
	AGENT_DESCRIBE = 9, /* ID, or none for all -> PROCESS... */
	AGENT_SYNC = 10,
	AGENT_RESIZE = 11,    /* ID, COLUMNS, ROWS */
	AGENT_OPEN = 12,      /* STREAM, PORT */
	AGENT_PULL = 13,      /* STREAM, OFFSET, LENGTH -> DATA, which is empty at the end */
	AGENT_PUSH = 14,      /* STREAM, and as AGENT_INPUT */
	AGENT_CLOSE = 15,     /* STREAM */
	AGENT_KEEP_ONLY = 16, /* STREAM...: the others are an earlier daemon's, or a parent's */
	AGENT_USAGE = 17,     /* -> SAMPLE..., from the oldest */
	/* LENGTH, the drive's new size; EAGAIN until the guest sees that. With a LENGTH of 0 it
	 * only says whether it could. */
	AGENT_GROW_DISK = 18,
	/* It is answered once the image's init, if it has one, has started its services. */
	AGENT_START_INIT = 19,
	/* LENGTH, the memory that has been added since the boot; EAGAIN until the guest has all of
	 * its whole blocks. With a LENGTH of 0 it only gets ready to take memory. */
	AGENT_GROW_MEMORY = 20,
	/* STREAM, SHARE, PATH, READ_ONLY; for a local folder IS_FOLDER, USER and RECONNECTS. The
	 * stream speaks share_protocol.h, and replaces the share's last. A new share gets mounted.
	 */
	AGENT_OPEN_SHARE = 21,
	/* SHARE, FLUSHES. It is answered once the share is mounted and has nothing stale cached. */
	AGENT_AWAIT_SHARE = 22,
	AGENT_KEEP_VOLUMES = 23, /* SHARE...: the others are unmounted */
	AGENT_ACTIVITY = 24,     /* -> HAS_CHANGED, since this was last asked, and BUSY_MS */
};

enum agent_field {
	AF_ERRNO = 1,
	AF_STEP = 2,
	AF_ENTROPY = 3,
	AF_TIME_NS = 4,
	AF_HOST_NAME = 5,
	AF_MACHINE_ID = 6,
	AF_ID = 7,
	AF_ARG = 8,
	AF_ENV = 9,
	AF_CWD = 10,
	AF_USER = 11,
	AF_TIMEOUT_MS = 12,
	AF_STDIN = 13,
	AF_PID = 14,
	AF_AFTER = 15, /* output is addressed by chunk number, from 1, across both streams */
	AF_FIRST = 16, /* the number of the reply's first chunk; a gap unless it is AFTER + 1 */
	AF_STDOUT = 17,
	AF_STDERR = 18,
	AF_PROCESS = 19, /* ID, PID, and once it has ended OUTCOME, CODE, OOM_KILLED, ENDED_MS */
	AF_OUTCOME = 20,
	AF_CODE = 21, /* the exit status, or the signal */
	AF_OOM_KILLED = 22,
	AF_ENDED_MS = 23,
	AF_OFFSET = 24,
	AF_DATA = 25,
	AF_CLOSE = 26,
	AF_SIGNAL = 27,
	AF_WHOLE_TREE = 28,
	AF_ROOT_CERTIFICATE = 29,
	AF_NEW_GATEWAY = 30, /* so every connection to the outside is dead */
	AF_COLUMNS = 31,     /* with which a process gets a terminal */
	AF_ROWS = 32,
	AF_STREAM = 33,
	AF_PORT = 34,
	AF_LENGTH = 35,
	AF_SPARES_CHILDREN = 36, /* a spawn's time-out kills only the process itself */
	AF_SAMPLE = 37,
	AF_IDLE_SINCE_MS = 38, /* in the PROCESS of a terminal whose shell runs nothing */
	AF_DISK_FULL = 39,     /* in the PROCESS of one that ended while the disk had no room */
	AF_SHARED_ENV = 40,    /* how many ENV, from the first, are the whole sandbox's */
	AF_SHARE = 41,
	AF_PATH = 42,
	AF_READ_ONLY = 43,
	AF_IS_FOLDER = 44,
	AF_RECONNECTS = 45, /* so it must not replace another folder at its path */
	AF_FLUSHES = 46,    /* what has been written through mappings goes to the server first */
	AF_HAS_VOLUMES = 47,
	AF_HAS_CHANGED = 48, /* a file on the guest's disk */
	AF_BUSY_MS = 49,     /* the processor time of all commands so far */
};

/* A sample travels as it is in memory. Sizes are bytes; the share is of all processors, and at most
 * 10000. */
struct usage_sample {
	uint64_t time_ms, processor_share, memory, memory_used, memory_cached, disk, disk_used;
};

/* Where a request failed. The agent sends numbers, never text for the host to repeat. */
enum agent_step {
	STEP_OTHER = 0,
	STEP_FIND_PROCESS = 1,
	STEP_FORK = 2,
	STEP_USER = 3,
	STEP_CWD = 4,
	STEP_EXEC = 5,
};

enum agent_outcome {
	OUTCOME_RUNNING = 0,
	OUTCOME_EXITED = 1,
	OUTCOME_SIGNALED = 2,
	OUTCOME_TIMED_OUT = 3,
};
