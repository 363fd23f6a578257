#include "api/download.h"

#include <inttypes.h>

#include "base/log.h"
#include "control/sessions/guest_files.h"
#include "http/range.h"

int download_put(void *context, struct bytes piece, struct error *err)
{
	struct download *download = context;
	struct http_call *call = download->call;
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

int download_finish(struct download *download, int result, struct error *err)
{
	if (result == 0 && download->is_sized && download->left)
		result = error_set(err, ERR_BUSY, "the file shrank while it was read");
	if (!download->has_begun) {
		if (result < 0)
			return -1;
		download_put(download, bytes_of("", 0), err);
		return 0;
	}
	if (result < 0) {
		log_for_request("info", download->request_id, "the download broke off: %s",
				err->text);
		http_break_off(download->call);
	}
	return 0;
}

static int choose_range(struct http_call *call, const struct file_info *info,
			struct byte_range *range, int *status, struct error *err)
{
	char text[96];
	text_print(text, "\"%" PRIx64 "-%" PRIx64 "-%" PRIx64 "\"", info->inode,
		   (uint64_t)info->size, info->modified_ns);
	http_add_field(call, "ETag", text);
	http_add_field(call, "Accept-Ranges", "bytes");
	const char *condition = h1_get(http_call_head(call), "If-Range");
	const char *wanted = h1_get(http_call_head(call), "Range");
	if (condition && !text_equal(condition, text))
		wanted = NULL;
	enum range_verdict verdict = byte_range_parse(wanted, (uint64_t)info->size, range);
	if (verdict == RANGE_WHOLE)
		return 0;
	if (verdict == RANGE_PART)
		text_print(text, "bytes %" PRIu64 "-%" PRIu64 "/%" PRId64, range->offset,
			   range->offset + range->length - 1, info->size);
	else
		text_print(text, "bytes */%" PRId64, info->size);
	http_add_field(call, "Content-Range", text);
	*status = 206;
	if (verdict != RANGE_PART)
		return error_set(err, ERR_OUT_OF_RANGE, "the file has only %" PRId64 " bytes",
				 info->size);
	return 0;
}

int download_guest_file(struct http_call *call, const char *request_id, struct file_link *link,
			const char *path, struct error *err)
{
	struct file_info info;
	struct byte_range range = { 0, UINT64_MAX };
	struct download download = { call, request_id, RAW_BYTES, 200 };
	if (guest_open(link, path, &info, err) < 0 ||
	    (!info.size_unknown && choose_range(call, &info, &range, &download.status, err) < 0))
		return -1;
	download.is_sized = !info.size_unknown;
	download.left = range.length;
	if (text_equal(http_call_head(call)->method, "HEAD")) {
		download_put(&download, bytes_of("", 0), err);
		return 0;
	}
	struct byte_sink sink = { download_put, &download };
	int result = guest_read(link, range.offset, range.length, &sink, err);
	return download_finish(&download, result, err);
}
