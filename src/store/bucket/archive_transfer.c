/* Moves an archive's pieces, several at a time. */
#include <sys/stat.h>
#include <zstd.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/parallel.h"
#include "store/bucket/archive_index.h"
#include "store/bucket/archive_objects.h"
#include "store/bucket/archive_pages.h"
#include "store/bucket/archives.h"

#define PIECES_AT_ONCE 4 /* of one archive, so that a large one leaves room for others */
#define SEALED_MAX (ZSTD_COMPRESSBOUND(PIECE_MAX) + CIPHER_OVERHEAD)

struct transfer {
	struct archives *archives;
	struct archive *archive;
	struct mac key;
	int dir; /* that a download goes into */
	struct semaphore cutting;
	size_t file;   /* that the next piece is of */
	uint64_t next; /* in that file: an offset in an upload, a piece's number in a download */
};

struct piece {
	struct transfer *transfer;
	struct archive_file *file;
	struct digest digest;
	struct object_key object;
	struct buffer plain, sealed;
};

static void piece_clear(struct piece *piece)
{
	buffer_clear(&piece->plain);
	buffer_clear(&piece->sealed);
}

static struct transfer transfer_of(struct archives *archives, struct archive *archive, int dir)
{
	struct mac key = archive_key(archives_master_key(archives), archive->name);
	return (struct transfer){ archives, archive, key, dir };
}

static bool has_file_left(const struct transfer *transfer)
{
	return transfer->file < transfer->archive->file_count;
}

static void go_to_next_file(struct transfer *transfer)
{
	transfer->file++;
	transfer->next = 0;
}

static void name_piece(struct piece *piece)
{
	const struct transfer *transfer = piece->transfer;
	piece->object = archive_piece(&transfer->key, transfer->archive->name, piece->file->name,
				      piece->digest.hex);
}

static int cut(void *arg, struct error *err)
{
	struct piece *piece = arg;
	return pages_cut(piece->file, &piece->transfer->next, &piece->plain, err);
}

/* The piece stays empty once every file has been cut. */
static int cut_next(struct piece *piece, struct error *err)
{
	struct transfer *transfer = piece->transfer;
	HOLD_SEMAPHORE(&transfer->cutting);
	for (; has_file_left(transfer); go_to_next_file(transfer)) {
		piece->file = &transfer->archive->files[transfer->file];
		if (fiber_check_interrupt(err) < 0)
			return -1;
		if (fiber_offload(cut, piece, err) < 0)
			return -1;
		if (piece->plain.len)
			break;
	}
	return 0;
}

static int seal(void *arg, struct error *err)
{
	struct piece *piece = arg;
	piece->digest = digest_of(buffer_bytes(&piece->plain));
	name_piece(piece);
	archive_seal(&piece->transfer->key, piece->object.text, buffer_bytes(&piece->plain),
		     &piece->sealed);
	return 0;
}

static enum parallel_step put_next(void *context, struct error *err)
{
	struct transfer *transfer = context;
	struct blobs *blobs = transfer->archives->blobs;
	uint64_t outages = blobs->outages;
	if (!has_file_left(transfer))
		return PARALLEL_NONE_LEFT;
	HOLD_SEMAPHORE(&transfer->archives->in_flight);
	if (blobs_check_since(blobs, outages, err) < 0)
		return PARALLEL_FAILED;
	scoped(piece) piece = { transfer };
	if (cut_next(&piece, err) < 0)
		return PARALLEL_FAILED;
	if (!piece.plain.len)
		return PARALLEL_NONE_LEFT;
	fiber_offload(seal, &piece, err);
	strings_add(&piece.file->pieces, "%s", piece.digest.hex);
	piece.file->bytes += piece.plain.len;
	if (transfer->archive->ancestors.count)
		transfer->archive->chain_bytes += piece.plain.len;
	buffer_clear(&piece.plain);
	if (blobs_put(blobs, piece.object.text, buffer_bytes(&piece.sealed), err) < 0)
		return PARALLEL_FAILED;
	return PARALLEL_STEP_DONE;
}

int archive_put(struct archives *archives, struct archive *archive, struct error *err)
{
	if (!archive->name[0])
		return error_set(err, ERR_INVALID, "an archive has a bad name");
	struct transfer transfer = transfer_of(archives, archive, -1);
	if (parallel_run(PIECES_AT_ONCE, put_next, &transfer, err) < 0)
		return -1;
	enum lookup stored = archive_write_index(archives, archive, err);
	if (stored == LOOKUP_FAILED)
		return -1;
	if (stored == LOOKUP_ABSENT)
		return error_set(err, ERR_UNAVAILABLE,
				 "pieces of %s left the bucket while it was being put",
				 archive->name);
	return 0;
}

static int open_inherited(int dir, struct archive_file *file, struct error *err)
{
	file->fd = openat(dir, file->name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
	if (file->fd < 0 || ftruncate(file->fd, (off_t)file->size) < 0)
		return error_sys(err, "open %s", file->name);
	return 0;
}

static int create_file(int dir, struct archive_file *file, struct error *err)
{
	file->fd = openat(dir, file->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (file->fd < 0)
		return error_sys(err, "create %s", file->name);
	if (file->base[0]) {
		file->base_fd = openat(dir, file->base, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
		if (file->base_fd < 0)
			return error_sys(err, "open %s", file->base);
		if (file_clone(file->base_fd, file->fd, err) < 0)
			return -1;
	}
	if (ftruncate(file->fd, (off_t)file->size) < 0)
		return error_sys(err, "size %s", file->name);
	return 0;
}

static int create_files(void *arg, struct error *err)
{
	const struct transfer *transfer = arg;
	for (size_t i = 0; i < transfer->archive->file_count; i++) {
		struct archive_file *file = &transfer->archive->files[i];
		int opened = archive_inherits(transfer->archive, file)
				     ? open_inherited(transfer->dir, file, err)
				     : create_file(transfer->dir, file, err);
		if (opened < 0)
			return -1;
	}
	return 0;
}

/* The files are closed too, because a program that is open for writing cannot run. */
static int finish_files(void *arg, struct error *err)
{
	const struct transfer *transfer = arg;
	for (size_t i = 0; i < transfer->archive->file_count; i++) {
		struct archive_file *file = &transfer->archive->files[i];
		if (fchmod(file->fd, file->mode) < 0 || fsync(file->fd) < 0)
			return error_sys(err, "write %s", file->name);
		fd_close(&file->fd);
	}
	return file_sync(transfer->dir, ".", err);
}

static bool unseal(struct piece *piece)
{
	if (!archive_unseal(&piece->transfer->key, piece->object.text, buffer_bytes(&piece->sealed),
			    PIECE_MAX, &piece->plain))
		return false;
	return text_equal(digest_of(buffer_bytes(&piece->plain)).hex, piece->digest.hex);
}

static int unseal_and_write(void *arg, struct error *err)
{
	struct piece *piece = arg;
	const char *name = piece->transfer->archive->name;
	if (!unseal(piece))
		return archive_fail(name, &archive_damaged, err);
	enum piece_result result = pages_write(piece->file, buffer_bytes(&piece->plain), err);
	if (result == PIECE_FAILED)
		return -1;
	if (result == PIECE_MALFORMED)
		return archive_fail(name, &archive_damaged, err);
	return 0;
}

static bool choose_next(struct piece *piece)
{
	struct transfer *transfer = piece->transfer;
	for (; has_file_left(transfer); go_to_next_file(transfer)) {
		piece->file = &transfer->archive->files[transfer->file];
		if (transfer->next < piece->file->pieces.count) {
			text_copy(piece->digest.hex, piece->file->pieces.items[transfer->next++]);
			name_piece(piece);
			return true;
		}
	}
	return false;
}

static int download(struct blobs *blobs, struct piece *piece, struct error *err)
{
	if (blobs_get(blobs, piece->object.text, SEALED_MAX, &piece->sealed, err) == 0)
		return 0;
	if (err->kind == ERR_NOT_FOUND || err->kind == ERR_TOO_LARGE)
		return archive_fail(piece->transfer->archive->name, &archive_damaged, err);
	return -1;
}

static enum parallel_step get_next(void *context, struct error *err)
{
	struct transfer *transfer = context;
	struct blobs *blobs = transfer->archives->blobs;
	uint64_t outages = blobs->outages;
	scoped(piece) piece = { transfer };
	if (!choose_next(&piece))
		return PARALLEL_NONE_LEFT;
	HOLD_SEMAPHORE(&transfer->archives->in_flight);
	if (blobs_check_since(blobs, outages, err) < 0)
		return PARALLEL_FAILED;
	if (download(blobs, &piece, err) < 0)
		return PARALLEL_FAILED;
	if (fiber_offload(unseal_and_write, &piece, err) < 0)
		return PARALLEL_FAILED;
	return PARALLEL_STEP_DONE;
}

int archive_apply(struct archives *archives, struct archive *archive, int dir, struct error *err)
{
	struct transfer transfer = transfer_of(archives, archive, dir);
	if (fiber_offload(create_files, &transfer, err) < 0)
		return -1;
	return parallel_run(PIECES_AT_ONCE, get_next, &transfer, err);
}

int archive_get(struct archives *archives, struct archive *archive, int dir, struct error *err)
{
	if (archive_apply(archives, archive, dir, err) < 0)
		return -1;
	struct transfer transfer = transfer_of(archives, archive, dir);
	return fiber_offload(finish_files, &transfer, err);
}
