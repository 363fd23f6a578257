/* Routes that stream files and archives. Each holds one piece at a time. */
#include "api/download.h"
#include "api/native/file_call.h"
#include "api/native/file_views.h"
#include "api/native/handlers.h"
#include "control/common/limits.h"
#include "http/url.h"

#define READ_MAX MIB(16)

struct transfer {
	struct buffer path, user;
	unsigned options;
	struct file_link link;
};

static void transfer_clear(struct transfer *transfer)
{
	file_link_clear(&transfer->link);
	buffer_clear(&transfer->path);
	buffer_clear(&transfer->user);
}

static int open_transfer(struct request *request, struct transfer *transfer, struct error *err)
{
	static const struct {
		const char *name;
		enum file_option option;
	} switches[] = { { "follow", FOLLOW_LINK },
			 { "append", APPEND },
			 { "parents", MAKE_PARENTS },
			 { "keep_owners", KEEP_OWNERS } };
	FOREACH(each, switches) {
		bool is_on = false;
		if (query_get_bool(request->query, each->name, &is_on, err) < 0)
			return -1;
		transfer->options |= is_on ? each->option : 0;
	}
	int has_user = query_get(request->query, "user", &transfer->user, err);
	if (has_user < 0 || query_get(request->query, "path", &transfer->path, err) < 0 ||
	    check_length("path", buffer_text(&transfer->path), 1, sizeof(struct path) - 1, err) < 0)
		return -1;
	return file_call_open(request, has_user ? buffer_text(&transfer->user) : NULL,
			      &transfer->link, err);
}

int read_file(struct request *request, struct error *err)
{
	scoped(file_link) link = { 0 };
	struct path path;
	struct file_info info;
	int64_t offset = 0, length;
	if (request_read_json(request, err) < 0 ||
	    member_path(request->body, "path", &path, err) < 0 ||
	    member_int(request->body, "offset", &offset, err) < 0 ||
	    member_required(request->body, "length", err) < 0 ||
	    member_int(request->body, "length", &length, err) < 0 ||
	    check_range("offset", offset, 0, INT64_MAX, err) < 0 ||
	    check_range("length", length, 1, READ_MAX, err) < 0 ||
	    file_call_open_for_body(request, &link, err) < 0 ||
	    guest_open(&link, path.text, &info, err) < 0)
		return -1;
	struct download download = { request->call, request->id, RAW_BYTES, 200 };
	bool is_past_end = !info.size_unknown && offset > info.size;
	return download_finish(
		&download,
		is_past_end ? 0
			    : guest_read(&link, (uint64_t)offset, (uint64_t)length,
					 &(struct byte_sink){ download_put, &download }, err),
		err);
}

int download_file(struct request *request, struct error *err)
{
	scoped(transfer) transfer = { 0 };
	if (open_transfer(request, &transfer, err) < 0)
		return -1;
	return download_guest_file(request->call, request->id, &transfer.link,
				   buffer_text(&transfer.path), err);
}

static int read_mode(const char *query, int *mode, struct error *err)
{
	scoped(buffer) text = { 0 };
	int found = query_get(query, "mode", &text, err);
	if (found > 0 && !text_made_of(buffer_text(&text), "01234567", 1, 4))
		return error_field(err, "mode", "mode must be octal, such as 644");
	*mode = found > 0 ? (int)strtol(buffer_text(&text), NULL, 8) : KEEP_MODE;
	return lesser(found, 0);
}

int upload_file(struct request *request, struct error *err)
{
	scoped(transfer) transfer = { 0 };
	struct byte_source body = http_call_source(request->call);
	struct file_info info;
	int mode;
	if (h1_get(request->head, "Content-Range")) /* RFC 9110, section 14.5 */
		return error_set(err, ERR_INVALID,
				 "a part cannot be written in place; send the parts in order with "
				 "append=true");
	if (read_mode(request->query, &mode, err) < 0 ||
	    open_transfer(request, &transfer, err) < 0 ||
	    guest_write(&transfer.link, buffer_text(&transfer.path), transfer.options, mode, &body,
			&info, err) < 0)
		return -1;
	return reply_json(request, 200, json_pack("{so}", "entry", file_view(&info)));
}

int download_archive(struct request *request, struct error *err)
{
	scoped(transfer) transfer = { 0 };
	struct download download = { request->call, request->id, "application/x-tar", 200 };
	if (open_transfer(request, &transfer, err) < 0 ||
	    guest_pack(&transfer.link, buffer_text(&transfer.path), transfer.options, err) < 0)
		return -1;
	return download_finish(
		&download,
		file_link_receive_data(&transfer.link,
				       &(struct byte_sink){ download_put, &download }, err),
		err);
}

int upload_archive(struct request *request, struct error *err)
{
	scoped(transfer) transfer = { 0 };
	struct byte_source body = http_call_source(request->call);
	if (open_transfer(request, &transfer, err) < 0 ||
	    guest_unpack(&transfer.link, buffer_text(&transfer.path), transfer.options, &body,
			 err) < 0)
		return -1;
	return reply_ok(request);
}
