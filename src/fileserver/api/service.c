#include "fileserver/api/service.h"

#include "fileserver/api/archives.h"
#include "fileserver/api/contents.h"
#include "fileserver/api/names.h"
#include "fileserver/volume/erase.h"
#include "wire/user_spec.h"

static int serve_measure(const struct call *call, struct error *err)
{
	if (tree_begin(call->tree, TREE_READS) < 0)
		return error_sys(err, "measure");
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, FF_SIZE, volume_used(call->tree));
	tree_end(call->tree);
	return records_send(call->records, FR_RANGE, buffer_bytes(&fields), err);
}

static verb_handler *const handlers[] = {
	[FILE_STAT] = serve_stat,       [FILE_LIST] = serve_list,
	[FILE_READ] = serve_read,       [FILE_WRITE] = serve_write,
	[FILE_MKDIR] = serve_mkdir,     [FILE_REMOVE] = serve_remove,
	[FILE_RENAME] = serve_rename,   [FILE_PACK] = serve_pack,
	[FILE_UNPACK] = serve_unpack,   [FILE_SET_ACCESS] = serve_set_access,
	[FILE_MEASURE] = serve_measure, [FILE_UNPACK_CONFINED] = serve_unpack,
};

struct service {
	int top;
	const struct volume_options *options;
	struct tree *tree; /* NULL until a request needs it */
	struct records records;
	struct buffer request;
	bool has_bad_user;
};

static void service_clear(struct service *service)
{
	volume_close(service->tree);
	records_clear(&service->records);
	buffer_clear(&service->request);
}

/* A volume belongs to no image, so it knows users only by number. */
static FILE *open_no_file(const char *path)
{
	return NULL;
}

static struct path without_last_slashes(const char *path)
{
	struct path cut = path_of("%s", path);
	for (size_t length = strlen(cut.text); length && cut.text[length - 1] == '/';)
		cut.text[--length] = 0;
	return cut;
}

static int refuse(int errnum, struct error *err)
{
	errno = errnum;
	return error_sys(err, "serve");
}

static int serve(struct service *service, struct bytes request, struct error *err)
{
	uint64_t verb = field_get_u64(request, FF_VERB);
	if (verb == FILE_ERASE)
		return folder_erase(service->top) < 0 ? error_sys(err, "erase") : 0;
	if (verb >= COUNT(handlers) || !handlers[verb])
		return refuse(ENOSYS, err);
	const char *given = field_get_text(request, FF_PATH) ?: "";
	if (strlen(given) >= sizeof(struct path) - 1)
		return refuse(ENAMETOOLONG, err);
	const struct passwd *user =
		user_spec_resolve(field_get_text(request, FF_USER), open_no_file);
	service->has_bad_user = !user;
	if (!user)
		return refuse(EINVAL, err);

	if (!service->tree)
		service->tree = volume_open(service->top, service->options);
	if (!service->tree)
		return error_sys(err, "open the volume");
	struct path path = without_last_slashes(given);
	const struct call call = {
		service->tree, &service->records, request, path.text, user->pw_uid, user->pw_gid,
	};
	return handlers[verb](&call, err);
}

static void send_failure(struct service *service, const struct error *why)
{
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, FF_ERRNO, (uint64_t)(why->errnum ?: EINVAL));
	field_put_u64(&fields, FF_BAD_USER, service->has_bad_user);
	field_put_text(&fields, FF_WHAT, why->text);
	struct error ignored;
	if (records_send(&service->records, FR_FAILED, buffer_bytes(&fields), &ignored) == 0)
		records_flush(&service->records, &ignored);
}

void serve_api(int socket, int top, const struct volume_options *options)
{
	scoped(service) service = { top, options, .records.socket = socket };
	for (;;) {
		struct error err;
		struct bytes request;
		if (records_expect(&service.records, FR_REQUEST, &request, &err) < 0)
			return;
		/* The request is copied, since its verb may read further records. */
		buffer_drop(&service.request, SIZE_MAX);
		buffer_add(&service.request, request);
		if (serve(&service, buffer_bytes(&service.request), &err) < 0) {
			send_failure(&service, &err);
			return;
		}
		if (records_send(&service.records, FR_END, bytes_of("", 0), &err) < 0)
			return;
	}
}
