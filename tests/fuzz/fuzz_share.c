/* All that a guest says to a share's server, and all that the API says to a volume's. The first
 * byte picks the server, and each further part comes on a connection of its own. */
#include <ftw.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/file.h"
#include "fileserver/api/service.h"
#include "fileserver/volume/erase.h"
#include "fuzz.h"
#include "share/folder/folder.h"
#include "share/session.h"
#include "wire/fields.h"

enum { IS_READ_ONLY = 1, IS_FOLDER = 2, IS_API = 4 };

#define LIMIT KIB(256)
#define TEXT "unchanged"

/* No input could guess an id, so a small one stands for the one that a reply has shown. */
struct known_ids {
	uint64_t items[16];
	size_t count;
};

static void learn_ids(struct known_ids *ids, struct bytes records)
{
	for (struct field record; field_next(&records, &record);) {
		struct share_attributes attributes;
		bool has_id = field_get_struct(record.value, SF_ATTRIBUTES, &attributes);
		if (has_id && ids->count < COUNT(ids->items))
			ids->items[ids->count++] = attributes.id;
	}
	ENSURE(!records.len);
}

static void put_with_ids(const struct known_ids *ids, const struct field *request,
			 struct buffer *out)
{
	field_put_head(out, request->number, request->value.len);
	struct bytes rest = request->value;
	for (struct field field; field_next(&rest, &field);) {
		uint64_t id = UINT64_MAX;
		if ((field.number == SF_ID || field.number == SF_OTHER_ID) &&
		    field.value.len == sizeof(id))
			memcpy(&id, field.value.at, sizeof(id));
		if (id < ids->count)
			field.value = bytes_of(&ids->items[id], sizeof(id));
		field_put(out, field.number, field.value);
	}
	buffer_add(out, rest);
}

static void serve_connection(struct share_session *session, struct known_ids *ids, struct bytes in)
{
	enum share_step step = SHARE_SERVED;
	while (step == SHARE_SERVED) {
		scoped(buffer) whole = { 0 };
		scoped(buffer) out = { 0 };
		struct field request;
		if (field_next(&in, &request))
			put_with_ids(ids, &request, &whole);
		else
			buffer_add(&whole, in);
		struct bytes rest = buffer_bytes(&whole);
		step = share_session_serve(session, &rest, &out);
		share_session_poll(session, &out);
		ENSURE(out.len <= 2 * SHARE_RECORD_MAX);
		learn_ids(ids, buffer_bytes(&out));
	}
	share_session_disconnect(session);
}

static void serve_guest_input(struct tree *tree, struct bytes input)
{
	struct known_ids ids = { { 0, SHARE_ROOT_ID }, 2 };
	owned(share_session) session = share_session_new(tree);
	while (input.len)
		serve_connection(session, &ids, next_part(&input));
}

static void serve_api_input(int top, const struct volume_options *options, struct bytes input)
{
	while (input.len) {
		int ends[2];
		ENSURE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
		auto_fd int ours = ends[0], its = ends[1];
		ENSURE(fd_write_all(ours, next_part(&input)) == 0);
		shutdown(ours, SHUT_WR);
		serve_api(its, top, options);
	}
}

static uint64_t bytes_in_files;

static int check_file(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	if (kind == FTW_NS)
		return 0;
	ENSURE(!S_ISCHR(status->st_mode) && !S_ISBLK(status->st_mode));
	ENSURE(S_ISDIR(status->st_mode) || !(status->st_mode & (S_ISUID | S_ISGID)));
	if (S_ISREG(status->st_mode) && status->st_nlink == 1)
		bytes_in_files += (uint64_t)status->st_size;
	return 0;
}

static void ensure_unchanged(const char *path)
{
	struct stat status;
	struct error err;
	scoped(buffer) text = { 0 };
	ENSURE(lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1);
	ENSURE(file_read(AT_FDCWD, path, &text, &err) == 0 && text_equal(buffer_text(&text), TEXT));
}

static void fuzz_folder(bool is_read_only, struct bytes input)
{
	ENSURE(mkdir("place/top/.git", 0700) == 0 && symlink("..", "place/top/up") == 0);
	write_scratch_file("place/top/.git/config", bytes_of_text(TEXT));
	write_scratch_file("place/top/old", bytes_of_text(TEXT));
	struct error err;
	const struct folder_options options = { is_read_only, .guards_git = true };
	struct tree *tree = local_folder_open("place/top", &options, &err);
	ENSURE(tree);
	serve_guest_input(tree, input);
	local_folder_close(tree);
	chmod("place/top", 0700);
	ensure_unchanged("place/top/.git/config");
	ENSURE(!file_exists(AT_FDCWD, "place/top/.git/hooks"));
	if (is_read_only)
		ensure_unchanged("place/top/old");
}

static void fuzz_volume(unsigned choice, struct bytes input)
{
	auto_fd int top = open("place/top", O_RDONLY | O_DIRECTORY);
	struct volume_options options = { .limit = LIMIT, .era = 1 };
	volume_close(volume_open(top, &options));
	options.is_read_only = choice & IS_READ_ONLY;
	if (choice & IS_API) {
		serve_api_input(top, &options, input);
	} else {
		struct tree *tree = volume_open(top, &options);
		ENSURE(tree);
		serve_guest_input(tree, input);
		volume_close(tree);
	}
	bytes_in_files = 0;
	nftw("place/top/files", check_file, 16, FTW_PHYS);
	ENSURE(bytes_in_files <= (options.is_read_only ? 0 : LIMIT));
}

static int open_up(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	bool is_closed = kind != FTW_NS && S_ISDIR(status->st_mode) && ~status->st_mode & S_IRWXU;
	return is_closed && chmod(path, S_IRWXU) == 0;
}

void fuzz(struct bytes input)
{
	/* A local folder has no limit of its own. */
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ MIB(64), RLIM_INFINITY });
	ENSURE(mkdir("place", 0700) == 0 && mkdir("place/top", 0700) == 0);
	write_scratch_file("place/outside", bytes_of_text(TEXT));
	unsigned choice = next_byte(&input);
	if (choice & IS_FOLDER)
		fuzz_folder(choice & IS_READ_ONLY, input);
	else
		fuzz_volume(choice, input);

	while (nftw("place", open_up, 16, FTW_PHYS) > 0)
		continue;
	nftw("place", check_file, 16, FTW_PHYS);
	ensure_unchanged("place/outside");
	auto_fd int top = open("place/top", O_RDONLY | O_DIRECTORY);
	ENSURE(folder_erase(top) == 0 && rmdir("place/top") == 0);
	ENSURE(unlink("place/outside") == 0 && rmdir("place") == 0);
}
