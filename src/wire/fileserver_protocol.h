/* How the daemon starts and directs airlock-fileserver, which serves one volume from a cell that
 * holds nothing else.
 *
 *   airlock-fileserver MODE ACCESS LIMIT RESERVE ERA
 *
 * LIMIT is the volume's size in bytes, or 0. RESERVE is how many bytes to leave free on its file
 * system. ERA is a number that changes when the host restarts, which may lose the last changes. */
#pragma once

#define FILESERVER_PROGRAM "airlock-fileserver"
#define FILESERVER_VOLUME "volume" /* in the cell's root */

/* The daemon passes the first two, and the launcher makes the third. */
enum { FILESERVER_LOG_FD = 2, FILESERVER_SOCKET_FD, FILESERVER_INOTIFY_FD };
#define FILESERVER_PASSED_FDS 2

/* The socket is a connection that speaks file_protocol.h, and the server ends with it. */
#define FILESERVER_FOR_API "api"
/* The socket listens, and each connection begins with one of the commands below. */
#define FILESERVER_FOR_GUEST "guest"

#define FILESERVER_READS "ro"
#define FILESERVER_WRITES "rw"

/* Each is one byte, and is answered with one. A server outlives the daemon that started it, so no
 * value here ever changes its meaning. */
enum fileserver_command {
	/* The rest of the connection is the guest's (share_protocol.h), and replaces any other. */
	FILESERVER_SERVE = 'S',
	/* Takes no more of the guest's requests. Its connection ends after the last reply. */
	FILESERVER_PARK = 'P',
};

enum fileserver_answer { FILESERVER_HAS_NO_LOCKS = '0', FILESERVER_HAS_LOCKS = '1' };
