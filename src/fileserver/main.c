/* airlock-fileserver: serves one volume, to one guest or for one call of the API. It runs in a cell
 * that holds only that volume, since all that it reads is hostile. */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"
#include "fileserver/api/service.h"
#include "fileserver/guest.h"
#include "wire/fileserver_protocol.h"

enum { MODE = 1, ACCESS, LIMIT, RESERVE, ERA, ARGUMENT_COUNT };

static bool read_arguments(int argc, char **argv, struct volume_options *options)
{
	if (argc != ARGUMENT_COUNT)
		return false;
	options->is_read_only = !text_equal(argv[ACCESS], FILESERVER_WRITES);
	return text_to_u64(argv[LIMIT], &options->limit) &&
	       text_to_u64(argv[RESERVE], &options->reserve) &&
	       text_to_u64(argv[ERA], &options->era);
}

static int serve(const char *mode, const struct volume_options *options)
{
	int top = open("/" FILESERVER_VOLUME, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (top < 0)
		return -1;
	if (text_equal(mode, FILESERVER_FOR_API)) {
		serve_api(FILESERVER_SOCKET_FD, top, options);
		return 0;
	}
	struct tree *tree = volume_open(top, options);
	if (!tree)
		return -1;
	return serve_guest(FILESERVER_SOCKET_FD, FILESERVER_INOTIFY_FD, tree);
}

int main(int argc, char **argv)
{
	struct volume_options options = { 0 };
	if (!read_arguments(argc, argv, &options)) {
		fputs(FILESERVER_PROGRAM ": only `airlock serve` starts this program\n", stderr);
		return 2;
	}
	signal(SIGPIPE, SIG_IGN);
	umask(077);
	/* Otherwise the heap would shrink and grow with each large request. */
	mallopt(M_TRIM_THRESHOLD, MIB(8));
	mallopt(M_MMAP_THRESHOLD, MIB(4));
	if (serve(argv[MODE], &options) == 0)
		_exit(0);
	perror("serve the volume");
	_exit(1);
}
