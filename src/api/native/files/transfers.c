/* Routes that stream files and archives. Each holds one piece at a time. */
#include "api/download.h"
#include "api/native/files/file_call.h"
#include "api/native/files/file_views.h"
#include "api/native/query.h"
#include "api/native/route.h"
#include "api/native/schemas.h"

#define READ_MAX MIB(16)
#define TAR "application/x-tar"

struct transfer {
	const char *path, *user, *mode;
	bool follows, appends, makes_parents, keeps_owners, is_confined;
	struct file_link link;
};

// clang-format off
#define TRANSFER_FIELDS                                                           \
	{ "path", LENGTH(1, sizeof(struct path) - 1),                             \
	  "The path in the guest: any bytes but NUL, percent-encoded.", REQUIRED, \
	  INTO(transfer, path) },                                                 \
	USER_FIELD(transfer)
#define PARENTS_FIELD                                                                           \
	{ "parents", BOOLEAN, "Whether to make missing folders on the way.", .preset = "false", \
	  INTO(transfer, makes_parents) }

static const struct schema download_query = { TYPE_OBJECT, FIELDS(TRANSFER_FIELDS, ) };

static const struct schema range_headers = { TYPE_OBJECT, FIELDS(
	{ "Range", STRING, "Asks for one range of bytes." },
	{ "If-Range", STRING, "Applies `Range` only if the file still has this ETag." },
) };

static const struct schema upload_query = { TYPE_OBJECT, FIELDS(
	TRANSFER_FIELDS,
	{ "append", BOOLEAN,
	  "Whether to add to the file's end.", .preset = "false", INTO(transfer, appends) },
	PARENTS_FIELD,
	{ "mode", LENGTH(1, 4, .charset = "0-7"),
	  "The file's permission bits in octal, such as `644`.", INTO(transfer, mode) },
) };

static const struct schema pack_query = { TYPE_OBJECT, FIELDS(
	TRANSFER_FIELDS,
	{ "follow", BOOLEAN,
	  "Whether to pack what a symbolic link at `path` points to.", .preset = "false",
	  INTO(transfer, follows) },
) };

static const struct schema unpack_query = { TYPE_OBJECT, FIELDS(
	TRANSFER_FIELDS,
	PARENTS_FIELD,
	{ "keep_owners", BOOLEAN,
	  "Whether files get the owners that the archive names.", .preset = "false",
	  INTO(transfer, keeps_owners) },
	{ "confined", BOOLEAN,
	  "For an archive that you do not trust: follows no link, and makes no device or set-id file.",
	  .preset = "false", INTO(transfer, is_confined) },
) };
// clang-format on

static void transfer_clear(struct transfer *transfer)
{
	file_link_clear(&transfer->link);
}

static int open_transfer(struct request *request, struct transfer *transfer, struct error *err)
{
	if (request_read_query(request, transfer, err) < 0)
		return -1;
	return file_call_open(request, transfer->user, &transfer->link, err);
}

static unsigned options_of(const struct transfer *transfer)
{
	return (transfer->follows ? FOLLOW_LINK : 0) | (transfer->appends ? APPEND : 0) |
	       (transfer->makes_parents ? MAKE_PARENTS : 0) |
	       (transfer->keeps_owners ? KEEP_OWNERS : 0) | (transfer->is_confined ? CONFINED : 0);
}

struct read_body {
	const char *user;
	int64_t offset, length;
};

// clang-format off
static const struct schema read_schema = { TYPE_OBJECT, FIELDS(
	PATH_FIELDS("path", "The file to read."),
	{ "offset", RANGE(0, NO_MAX),
	  "The position of the first byte.", .preset = "0", INTO(read_body, offset) },
	{ "length", RANGE(1, READ_MAX),
	  "The most bytes to read.", REQUIRED, INTO(read_body, length) },
	USER_FIELD(read_body),
) };
// clang-format on

static int read_file(struct request *request, struct error *err)
{
	scoped(file_link) link = { 0 };
	struct read_body body = { 0 };
	struct path path;
	struct file_info info;
	if (request_read_body(request, &body, err) < 0 ||
	    read_path(request->body, "path", &path, err) < 0 ||
	    file_call_open(request, body.user, &link, err) < 0 ||
	    guest_open(&link, path.text, &info, err) < 0)
		return -1;
	struct download download = { request->call, request->id, RAW_BYTES, 200 };
	if (!info.size_unknown && body.offset > info.size)
		return download_finish(&download, 0, err);
	struct byte_sink sink = { download_put, &download };
	int result = guest_read(&link, (uint64_t)body.offset, (uint64_t)body.length, &sink, err);
	return download_finish(&download, result, err);
}

static int download_file(struct request *request, struct error *err)
{
	scoped(transfer) transfer = { 0 };
	if (open_transfer(request, &transfer, err) < 0)
		return -1;
	return download_guest_file(request->call, request->id, &transfer.link, transfer.path, err);
}

static int upload_file(struct request *request, struct error *err)
{
	scoped(transfer) transfer = { 0 };
	struct byte_source body = http_call_source(request->call);
	struct file_info info;
	if (h1_get(request->head, "Content-Range")) /* RFC 9110, section 14.5 */
		return error_set(err, ERR_INVALID,
				 "a part cannot be written in place; send the parts in order with "
				 "append=true");
	if (open_transfer(request, &transfer, err) < 0)
		return -1;
	int mode = transfer.mode ? (int)strtol(transfer.mode, NULL, 8) : KEEP_MODE;
	if (guest_write(&transfer.link, transfer.path, options_of(&transfer), mode, &body, &info,
			err) < 0)
		return -1;
	return reply_json(request, 200, json_pack("{so}", "entry", file_view(&info)));
}

static int download_archive(struct request *request, struct error *err)
{
	scoped(transfer) transfer = { 0 };
	struct download download = { request->call, request->id, TAR, 200 };
	if (open_transfer(request, &transfer, err) < 0 ||
	    guest_pack(&transfer.link, transfer.path, options_of(&transfer), err) < 0)
		return -1;
	struct byte_sink sink = { download_put, &download };
	int result = file_link_receive_data(&transfer.link, &sink, err);
	return download_finish(&download, result, err);
}

static int upload_archive(struct request *request, struct error *err)
{
	scoped(transfer) transfer = { 0 };
	struct byte_source body = http_call_source(request->call);
	if (open_transfer(request, &transfer, err) < 0 ||
	    guest_unpack(&transfer.link, transfer.path, options_of(&transfer), &body, err) < 0)
		return -1;
	return reply_ok(request);
}

// clang-format off
static const struct route routes[] = {
	{ "POST", FILES ":read", KEY, read_file, .served_at = AT_SANDBOX,
	  DOC("readFile", "Read part of a file"), BODY(&read_schema),
	  REPLY(200, "The bytes.", .media_type = RAW_BYTES) },
	{ "GET", FILES "/content", KEY, download_file, .served_at = AT_SANDBOX,
	  DOC("downloadFile", "Download a file of any size"),
	  .query = &download_query, .headers = &range_headers,
	  .replies = { { 200, "The file.", { .media_type = RAW_BYTES } },
		       { 206, "The range.", { .media_type = RAW_BYTES } } } },
	{ "HEAD", FILES "/content", KEY, download_file, .served_at = AT_SANDBOX,
	  DOC("probeFile", "Get a file's size and ETag"),
	  .query = &download_query, .headers = &range_headers,
	  .replies = { { 200, "The headers of the file.", { .media_type = RAW_BYTES } },
		       { 206, "The headers of the range.", { .media_type = RAW_BYTES } } } },
	{ "PUT", FILES "/content", KEY, upload_file, .served_at = AT_SANDBOX,
	  DOC("uploadFile", "Upload a file of any size, all or nothing"),
	  .query = &upload_query, .body.media_type = RAW_BYTES,
	  REPLY(200, "The file is written.", VIEW({ "entry", &file_schema, "The file." }, )) },
	{ "GET", FILES "/archive", KEY, download_archive, .served_at = AT_SANDBOX,
	  DOC("downloadArchive", "Download a file or folder as a tar archive"),
	  .details = "Entries lie under the last name in `path`. `FOLDER/.` gives only what is in "
	    "the folder.",
	  .query = &pack_query, REPLY(200, "The archive.", .media_type = TAR) },
	{ "PUT", FILES "/archive", KEY, upload_archive, .served_at = AT_SANDBOX,
	  DOC("uploadArchive", "Unpack a tar archive in a folder"),
	  .query = &unpack_query, .body.media_type = TAR,
	  REPLY(200, "The archive is unpacked.", &ok_schema) },
};

static const struct route routes_of_volumes[] = {
	{ "GET", VOLUME_FILES "/content", KEY, download_file, .served_at = AT_VOLUME,
	  DOC("downloadVolumeFile", "In a volume: download a file of any size"),
	  .query = &download_query, .headers = &range_headers,
	  .replies = { { 200, "The file.", { .media_type = RAW_BYTES } },
		       { 206, "The range.", { .media_type = RAW_BYTES } } } },
	{ "HEAD", VOLUME_FILES "/content", KEY, download_file, .served_at = AT_VOLUME,
	  DOC("probeVolumeFile", "In a volume: get a file's size and ETag"),
	  .query = &download_query, .headers = &range_headers,
	  .replies = { { 200, "The headers of the file.", { .media_type = RAW_BYTES } },
		       { 206, "The headers of the range.", { .media_type = RAW_BYTES } } } },
	{ "PUT", VOLUME_FILES "/content", KEY, upload_file, .served_at = AT_VOLUME,
	  DOC("uploadVolumeFile", "In a volume: upload a file of any size, all or nothing"),
	  .query = &upload_query, .body.media_type = RAW_BYTES,
	  REPLY(200, "The file is written.", VIEW({ "entry", &file_schema, "The file." }, )) },
	{ "GET", VOLUME_FILES "/archive", KEY, download_archive, .served_at = AT_VOLUME,
	  DOC("downloadVolumeArchive", "In a volume: download a file or folder as a tar archive"),
	  .details = "Entries lie under the last name in `path`. `FOLDER/.` gives only what is in "
	    "the folder.",
	  .query = &pack_query, REPLY(200, "The archive.", .media_type = TAR) },
	{ "PUT", VOLUME_FILES "/archive", KEY, upload_archive, .served_at = AT_VOLUME,
	  DOC("uploadVolumeArchive", "In a volume: unpack a tar archive in a folder"),
	  .query = &unpack_query, .body.media_type = TAR,
	  REPLY(200, "The archive is unpacked.", &ok_schema) },
};
// clang-format on

const struct route_table transfer_routes = { "Files", routes, COUNT(routes) };
const struct route_table volume_transfer_routes = { "Volumes", routes_of_volumes,
						    COUNT(routes_of_volumes) };
