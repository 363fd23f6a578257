#include "node/volumes/servers.h"

#include <inttypes.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/log.h"
#include "net/socket.h"
#include "node/storage/artifacts.h"

#define SOCKETS "volume-servers"
#define MOUNT_CELL_PREFIX "mount"
#define SHARE_ID_DIGITS 10     /* all that a cell's id has room for */
#define SERVER_MEMORY MIB(512) /* most of it the host's cache of the files that it touches */
#define FOR_API_MAX 256
#define ANSWER_TIMEOUT SECONDS(30)
#define PARK_TIMEOUT SECONDS(5)
#define LOGGED_MAX KIB(2)

struct import_job {
	int program;
	struct digest *digest;
};

static int import_program(void *arg, struct error *err)
{
	const struct import_job *job = arg;
	struct bundle_source source = { .program = job->program, .name = FILESERVER_PROGRAM };
	return artifact_import_bundle(&source, job->digest, err);
}

static uint64_t number_of(struct bytes text, int digits)
{
	struct digest digest = digest_of(text);
	digest.hex[digits] = 0;
	return strtoull(digest.hex, NULL, 16) ?: 1;
}

int volume_servers_open(struct volume_servers *servers, struct cells *cells, int program,
			uint64_t reserve_mib, struct error *err)
{
	scoped(buffer) boot_id = { 0 };
	if (file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &boot_id, err) < 0)
		return -1;
	*servers = (struct volume_servers){
		.cells = cells,
		.reserve_bytes = MIB(reserve_mib),
		.era = number_of(buffer_bytes(&boot_id), 15),
	};
	return fiber_offload(import_program, &(struct import_job){ program, &servers->program },
			     err);
}

/* What a running server leaves to be done when it exits. */
struct exit_watch {
	struct volume_servers *servers;
	char cell[CELL_ID_MAX + 1];
	struct stream *log;
	bool is_for_api;
};

static void log_last_words(struct exit_watch *watch)
{
	scoped(buffer) words = { 0 };
	struct error ignored;
	while (stream_fill(watch->log, NEVER, &ignored) == FILL_READ) {
		struct bytes more = stream_peek(watch->log);
		buffer_add(&words, bytes_of(more.at, lesser(more.len, LOGGED_MAX - words.len)));
		stream_discard(watch->log);
	}
	if (!words.len)
		return;
	text_make_printable((char *)words.at);
	log_warning("the file server in %s has ended: %s", watch->cell, buffer_text(&words));
}

static void await_exit(void *arg)
{
	auto_free struct exit_watch *watch = arg;
	log_last_words(watch);
	stream_free(watch->log);
	if (!watch->is_for_api)
		return;
	struct error err;
	if (cells_destroy(watch->servers->cells, watch->cell, &err) < 0)
		log_warning("%s: %s", watch->cell, err.text);
	watch->servers->for_api--;
}

/* Returns our end, and adds the other to the request. */
static struct stream *pass_socket(struct packet *request, struct error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
		error_fill_errno(err, "start a file server");
		return NULL;
	}
	packet_add_fd(request, ends[1]);
	return stream_new(ends[0], err);
}

/* The request lacks only the server's socket. The watch lasts until the request has been cleared
 * and the server, if one was started, has exited. */
static int begin_request(struct volume_servers *servers, const char *cell, const char *mode,
			 const struct volume_access *volume, struct packet *request,
			 struct error *err)
{
	scoped(strings) argv = { 0 };
	strings_add_all(&argv, STRINGS(("/lib/" FILESERVER_PROGRAM), mode));
	strings_add(&argv, volume->is_read_only ? FILESERVER_READS : FILESERVER_WRITES);
	strings_add(&argv, "%" PRIu64, volume->limit_bytes);
	strings_add(&argv, "%" PRIu64, servers->reserve_bytes);
	strings_add(&argv, "%" PRIu64, servers->era);
	const struct cell_limits limits = { .cpu_percent = 100, .memory_bytes = SERVER_MEMORY };
	cell_fileserver_request_init(request, cell, &limits, &argv, volume);
	struct path bundle = artifact_path(servers->program.hex);
	if (cell_request_grant(request, "lib", bundle.text, GRANT_EXECUTE, err) < 0)
		return -1;

	owned(stream) log = pass_socket(request, err);
	if (!log)
		return -1;
	auto_free struct exit_watch *watch = xzalloc(sizeof(*watch));
	*watch = (struct exit_watch){ servers, .log = log,
				      .is_for_api = text_equal(mode, FILESERVER_FOR_API) };
	text_copy(watch->cell, cell);
	if (fiber_spawn(await_exit, watch, err) < 0)
		return -1;
	servers->for_api += watch->is_for_api;
	watch = NULL; /* that fiber owns both */
	log = NULL;
	return 0;
}

static int start(struct volume_servers *servers, const struct packet *request,
		 const struct volume_access *volume, struct error *err)
{
	if (cells_start(servers->cells, request, err) == 0)
		return 0;
	if (err->errnum != ENOENT)
		return error_wrap(err, "start the volume's file server");
	error_set(err, ERR_PRECONDITION,
		  "the folder of volume %s is missing; the server needs the --volume-dir that it "
		  "was made with",
		  volume->id);
	err->errnum = ENOENT;
	return -1;
}

struct stream *volume_servers_open_for_api(struct volume_servers *servers,
					   const struct volume_access *volume, struct error *err)
{
	if (servers->for_api >= FOR_API_MAX) {
		error_set(err, ERR_CAPACITY, "%d calls on volumes' files are under way",
			  FOR_API_MAX);
		return NULL;
	}
	scoped(packet) request = { 0 };
	struct id cell = id_new("volume-");
	if (begin_request(servers, cell.text, FILESERVER_FOR_API, volume, &request, err) < 0)
		return NULL;
	owned(stream) stream = pass_socket(&request, err);
	if (!stream || start(servers, &request, volume, err) < 0)
		return NULL;
	return take(stream);
}

uint64_t share_id_of(const struct volume_mount *mount)
{
	struct path whole =
		path_of("%s %d %s", mount->volume.id, mount->volume.is_read_only, mount->path);
	return number_of(bytes_of_text(whole.text), SHARE_ID_DIGITS);
}

static struct id socket_name_of(uint64_t share_id)
{
	struct id name;
	text_print(name.text, "%0*" PRIx64, SHARE_ID_DIGITS, share_id);
	return name;
}

static struct path folder_of(const char *sandbox)
{
	return path_of(SOCKETS "/%s", sandbox);
}

static struct id cell_of(const char *sandbox, const char *socket_name)
{
	struct id cell;
	text_print(cell.text, MOUNT_CELL_PREFIX "%s%s", id_digits(sandbox).text, socket_name);
	return cell;
}

bool cell_serves_mount(const char *cell_id)
{
	return text_after(cell_id, MOUNT_CELL_PREFIX);
}

static struct stream *dial(const char *sandbox, const char *socket_name, struct error *err)
{
	auto_fd int folder = open(folder_of(sandbox).text, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return unix_connect_at(folder, socket_name, err);
}

/* Returns the answer, or -1. */
static int command(struct stream *server, char which, int64_t timeout, struct error *err)
{
	int64_t deadline = deadline_in(timeout);
	if (stream_write(server, bytes_of(&which, 1), deadline, err) < 0 ||
	    stream_require(server, deadline, err) < 0)
		return error_wrap(err, "the volume's file server does not answer");
	int answer = stream_peek(server).at[0];
	stream_discard(server);
	return answer;
}

static int start_for_mount(struct volume_servers *servers, const char *sandbox,
			   const char *socket_name, const struct volume_mount *mount,
			   struct error *err)
{
	struct id cell = cell_of(sandbox, socket_name);
	struct path folder = folder_of(sandbox);
	if (cells_destroy(servers->cells, cell.text, err) < 0)
		return -1;
	if (folder_ensure(AT_FDCWD, SOCKETS, 0700, err) < 0 ||
	    folder_ensure(AT_FDCWD, folder.text, 0700, err) < 0)
		return -1;
	scoped(packet) request = { 0 };
	if (begin_request(servers, cell.text, FILESERVER_FOR_GUEST, &mount->volume, &request, err) <
	    0)
		return -1;
	int listener = unix_listen(path_of("%s/%s", folder.text, socket_name).text, err);
	if (listener < 0)
		return -1;
	packet_add_fd(&request, listener);
	return start(servers, &request, &mount->volume, err);
}

struct stream *volume_servers_connect(struct volume_servers *servers, const char *sandbox,
				      const struct volume_mount *mount, struct error *err)
{
	struct id name = socket_name_of(share_id_of(mount));
	owned(stream) server = dial(sandbox, name.text, err);
	if (!server && start_for_mount(servers, sandbox, name.text, mount, err) == 0)
		server = dial(sandbox, name.text, err);
	if (!server || command(server, FILESERVER_SERVE, ANSWER_TIMEOUT, err) < 0)
		return NULL;
	return take(server);
}

/* Returns whether the server may have locks. */
static bool park(const char *sandbox, const char *socket_name)
{
	struct error err;
	owned(stream) server = dial(sandbox, socket_name, &err);
	if (!server)
		return false;
	return command(server, FILESERVER_PARK, PARK_TIMEOUT, &err) != FILESERVER_HAS_NO_LOCKS;
}

void volume_servers_park(const char *sandbox, uint64_t share_id)
{
	park(sandbox, socket_name_of(share_id).text);
}

typedef bool server_test(const char *sandbox, const char *socket_name, const void *context);

static int end_all_but(struct volume_servers *servers, const char *sandbox, server_test *stays,
		       const void *context, struct error *err)
{
	struct path folder = folder_of(sandbox);
	scoped(strings) names = { 0 };
	if (folder_list(AT_FDCWD, folder.text, &names, err) < 0)
		return err->errnum == ENOENT ? 0 : -1;
	for (size_t i = 0; i < names.count; i++) {
		if (stays(sandbox, names.items[i], context))
			continue;
		if (cells_destroy(servers->cells, cell_of(sandbox, names.items[i]).text, err) < 0)
			return -1;
		unlink(path_of("%s/%s", folder.text, names.items[i]).text);
	}
	rmdir(folder.text); /* unless a server stays */
	return 0;
}

static bool is_among(const char *sandbox, const char *socket_name, const void *context)
{
	const struct volume_mounts *mounts = context;
	for (size_t i = 0; mounts && i < mounts->count; i++)
		if (text_equal(socket_name_of(share_id_of(&mounts->items[i])).text, socket_name))
			return true;
	return false;
}

int volume_servers_end(struct volume_servers *servers, const char *sandbox,
		       const struct volume_mounts *kept, struct error *err)
{
	return end_all_but(servers, sandbox, is_among, kept, err);
}

static bool has_locks(const char *sandbox, const char *socket_name, const void *context)
{
	return park(sandbox, socket_name);
}

int volume_servers_end_unless_locked(struct volume_servers *servers, const char *sandbox,
				     struct error *err)
{
	return end_all_but(servers, sandbox, has_locks, NULL, err);
}
