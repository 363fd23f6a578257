/* Routes that stream files and archives. Each holds one piece at a time. */
#include <inttypes.h>

#include "api/native/file_call.h"
#include "api/native/file_views.h"
#include "api/native/handlers.h"

#include "base/log.h"
#include "control/limits.h"
#include "http/range.h"
#include "http/url.h"

#define READ_MAX MIB(16)
#define RAW "application/octet-stream"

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

/* The head waits for the first piece, so that an early failure is a proper error. */
struct download {
	struct request *request;
	const char *content_type;
	int status;
	bool is_sized, has_begun;
	uint64_t left;
};

static int put_download(void *context, struct bytes piece, struct error *err)
{
	struct download *download = context;
	struct http_call *call = download->request->call;
	if (!download->has_begun) {
		http_add_field(call, "Cache-Control", "no-store");
		if (download->is_sized)
			http_begin_sized(call, download->status, download->content_type,
					 download->left);
		else
			http_begin_stream(call, download->status, download->content_type);
	}
	download->has_begun = true;
	download->left -= piece.len;
	return http_write_stream(call, piece, err);
}

static int finish_download(struct download *download, int result, struct error *err)
{
	if (result == 0 && download->is_sized && download->left)
		result = error_set(err, ERR_BUSY, "the file shrank while it was read");
	if (!download->has_begun)
		return result < 0 ? -1 : (put_download(download, bytes_of("", 0), err), 0);
	if (result < 0) {
		log_info("request %s: the download broke off: %s", download->request->id,
			 err->text);
		http_break_off(download->request->call);
	}
	return 0;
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
	struct download download = { request, RAW, 200 };
	bool is_past_end = !info.size_unknown && offset > info.size;
	return finish_download(
		&download,
		is_past_end ? 0
			    : guest_read(&link, (uint64_t)offset, (uint64_t)length,
					 &(struct byte_sink){ put_download, &download }, err),
		err);
}

static int choose_range(struct request *request, const struct file_info *info,
			struct byte_range *range, int *status, struct error *err)
{
	char text[96];
	text_print(text, "\"%" PRIx64 "-%" PRIx64 "-%" PRIx64 "\"", info->inode,
		   (uint64_t)info->size, info->modified_ns);
	http_add_field(request->call, "ETag", text);
	http_add_field(request->call, "Accept-Ranges", "bytes");
	const char *condition = h1_get(request->head, "If-Range");
	enum range_verdict verdict = byte_range_parse(
		!condition || text_equal(condition, text) ? h1_get(request->head, "Range") : NULL,
		(uint64_t)info->size, range);
	if (verdict == RANGE_WHOLE)
		return 0;
	if (verdict == RANGE_PART)
		text_print(text, "bytes %" PRIu64 "-%" PRIu64 "/%" PRId64, range->offset,
			   range->offset + range->length - 1, info->size);
	else
		text_print(text, "bytes */%" PRId64, info->size);
	http_add_field(request->call, "Content-Range", text);
	*status = 206;
	return verdict == RANGE_PART ? 0
				     : error_set(err, ERR_OUT_OF_RANGE,
						 "the file has only %" PRId64 " bytes", info->size);
}

int download_file(struct request *request, struct error *err)
{
	scoped(transfer) transfer = { 0 };
	struct file_info info;
	struct byte_range range = { 0, UINT64_MAX };
	struct download download = { request, RAW, 200 };
	if (open_transfer(request, &transfer, err) < 0 ||
	    guest_open(&transfer.link, buffer_text(&transfer.path), &info, err) < 0 ||
	    (!info.size_unknown && choose_range(request, &info, &range, &download.status, err) < 0))
		return -1;
	download.is_sized = !info.size_unknown;
	download.left = range.length;
	if (text_equal(request->head->method, "HEAD")) {
		put_download(&download, bytes_of("", 0), err);
		return 0;
	}
	return finish_download(&download,
			       guest_read(&transfer.link, range.offset, range.length,
					  &(struct byte_sink){ put_download, &download }, err),
			       err);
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
	struct download download = { request, "application/x-tar", 200 };
	if (open_transfer(request, &transfer, err) < 0 ||
	    guest_pack(&transfer.link, buffer_text(&transfer.path), transfer.options, err) < 0)
		return -1;
	return finish_download(
		&download,
		file_link_receive_data(&transfer.link,
				       &(struct byte_sink){ put_download, &download }, err),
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
