/* How `airlock serve` starts airlock-resizer. Its arguments are the installation's slot and the
 * log's format, and these are its descriptors. */
#pragma once

#define RESIZER_PROGRAM "airlock-resizer"

enum {
	RESIZER_FILE_FD = 3,
	RESIZER_DEVICE_FD,
	RESIZER_ROOT_FD,
	RESIZER_SERVER_FD, /* a pidfd */
};
