#include "fileserver/api/contents.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "fileserver/api/drafts.h"
#include "fileserver/api/names.h"

#define FILE_MODE (S_IFREG | 0644)

static int check_regular(const struct place *place)
{
	uint32_t mode = place->file.attributes.mode;
	if (!place_is_taken(place) || S_ISREG(mode))
		return 0;
	return fail_with(S_ISDIR(mode) ? EISDIR : ENXIO);
}

static int send_range(const struct call *call, int fd, struct bytes range, struct error *err)
{
	uint64_t offset = field_get_u64(range, FF_OFFSET);
	auto_free uint8_t *block = xrealloc(NULL, FILE_RECORD_MAX);
	for (uint64_t left = field_get_u64(range, FF_SIZE); left;) {
		ssize_t length = pread(fd, block, lesser(left, FILE_RECORD_MAX), (off_t)offset);
		if (length <= 0)
			return length < 0 ? error_sys(err, "read") : 0;
		if (records_send(call->records, FR_DATA, bytes_of(block, (size_t)length), err) < 0)
			return -1;
		offset += (uint64_t)length;
		left -= (uint64_t)length;
	}
	return 0;
}

int serve_read(const struct call *call, struct error *err)
{
	scoped(place) place = PLACE_CLOSED;
	if (place_find(call, call->path, FOLLOWS_LAST, &place) < 0 || check_regular(&place) < 0)
		return error_sys(err, "open");
	if (send_entry(call, call->path, &place.file, err) < 0)
		return -1;
	struct bytes range;
	if (records_expect(call->records, FR_RANGE, &range, err) < 0)
		return -1;
	return send_range(call, place.file.fd, range, err);
}

/* A file that is replaced passes its mode on, and its owners too unless the request names any. */
static struct new_file new_file_for(const struct call *call, const struct place *place)
{
	struct new_file wanted = { FILE_MODE, call->uid, call->gid };
	const struct share_attributes *old = &place->file.attributes;
	if (place_is_taken(place))
		wanted.mode = old->mode;
	if (place_is_taken(place) && !call->uid && !call->gid) {
		wanted.uid = old->uid;
		wanted.gid = old->gid;
	}
	if (call_has(call, FF_MODE))
		wanted.mode = S_IFREG | (call_number(call, FF_MODE) & ALLPERMS);
	return wanted;
}

static int open_draft(const struct call *call, struct place *place, struct draft *draft)
{
	unsigned options = FOLLOWS_LAST | (call_number(call, FF_PARENTS) ? MAKES_PARENTS : 0);
	if (find_place_to_write(call, call->path, options, place) < 0 || check_regular(place) < 0)
		return -1;
	if (place_is_taken(place) && call_number(call, FF_EXCLUSIVE))
		return fail_with(EEXIST);
	struct new_file wanted = new_file_for(call, place);
	tree_file_clear(&place->file);
	return draft_make(draft, place, &wanted);
}

static int finish_draft(const struct call *call, struct draft *draft)
{
	if (fsync(draft->file.fd) < 0)
		return -1;
	if (call_number(call, FF_APPEND))
		return draft_append(draft);
	return draft_commit(draft, call_number(call, FF_EXCLUSIVE) ? MUST_BE_NEW : MAY_REPLACE);
}

static int write_file(const struct call *call, struct place *place, struct error *err)
{
	scoped(draft) draft = DRAFT_OF(call->tree);
	if (open_draft(call, place, &draft) < 0)
		return error_sys(err, "create");
	if (records_send(call->records, FR_READY, bytes_of("", 0), err) < 0)
		return -1;
	struct byte_source data = records_data_source(call->records);
	if (draft_fill(&draft, &data, err) < 0)
		return -1;
	if (finish_draft(call, &draft) < 0)
		return error_sys(err, "write");
	return sync_folder_of(place, err);
}

int serve_write(const struct call *call, struct error *err)
{
	scoped(place) place = PLACE_CLOSED;
	if (write_file(call, &place, err) < 0)
		return -1;
	if (tree_look_up(call->tree, &place.folder, place_name(&place).name, &place.file) < 0)
		return error_sys(err, "stat");
	return send_entry(call, call->path, &place.file, err);
}
