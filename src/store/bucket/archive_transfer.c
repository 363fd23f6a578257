/* Moves an archive's pieces, several at a time. */
#include <sys/stat.h>
#include <zstd.h>

#include "base/file.h"
#include "base/parallel.h"
#include "store/bucket/archive_pages.h"
#include "store/bucket/archive_private.h"

#define PIECES_AT_ONCE 4 /* of one archive, so that a large one leaves room for others */
#define SEALED_MAX (ZSTD_COMPRESSBOUND(PIECE_MAX) + CIPHER_OVERHEAD)

struct transfer {
	struct archives *archives;
	struct archive *archive;
	struct mac key;
	int dir;
	struct semaphore cutting;
	size_t file;   /* that the next piece is of */
	uint64_t next; /* in it: an offset on the way up, a piece's number on the way down */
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

static int cut_next(struct piece *piece, struct error *err)
{
	struct transfer *transfer = piece->transfer;
	HOLD_SEMAPHORE(&transfer->cutting);
	for (; transfer->file < transfer->archive->file_count;
	     transfer->file++, transfer->next = 0) {
		piece->file = &transfer->archive->files[transfer->file];
		if (fiber_check_interrupt(err) < 0 || fiber_offload(cut, piece, err) < 0)
			return -1;
		if (piece->plain.len)
			return 1;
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

static int put_next(void *context, struct error *err)
{
	struct transfer *transfer = context;
	struct blobs *blobs = transfer->archives->blobs;
	uint64_t outages = blobs->outages;
	if (transfer->file == transfer->archive->file_count)
		return 0;
	HOLD_SEMAPHORE(&transfer->archives->in_flight);
	scoped(piece) piece = { transfer };
	int found = blobs_check_since(blobs, outages, err) < 0 ? -1 : cut_next(&piece, err);
	if (found <= 0)
		return found;
	fiber_offload(seal, &piece, err);
	strings_add(&piece.file->pieces, "%s", piece.digest.hex);
	piece.file->bytes += piece.plain.len;
	buffer_clear(&piece.plain);
	if (blobs_put(blobs, piece.object.text, buffer_bytes(&piece.sealed), err) < 0)
		return -1;
	return 1;
}

int archive_put(struct archives *archives, struct archive *archive, struct error *err)
{
	if (!archive->name[0])
		return error_set(err, ERR_INVALID, "a parcel has a bad name");
	struct transfer transfer = { archives, archive, archive_key(archives, archive->name) };
	if (parallel_run(PIECES_AT_ONCE, put_next, &transfer, err) < 0)
		return -1;
	int is_whole = archive_write_index(archives, archive, err);
	if (!is_whole)
		return error_set(err, ERR_UNAVAILABLE,
				 "pieces of %s left the bucket while it was being put",
				 archive->name);
	return lesser(is_whole, 0);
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
	for (size_t i = 0; i < transfer->archive->file_count; i++)
		if (create_file(transfer->dir, &transfer->archive->files[i], err) < 0)
			return -1;
	return 0;
}

/* They are closed too: a program that is open for writing cannot run. */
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

static int unseal_and_write(void *arg, struct error *err)
{
	struct piece *piece = arg;
	int written = 0;
	if (archive_unseal(&piece->transfer->key, piece->object.text, buffer_bytes(&piece->sealed),
			   PIECE_MAX, &piece->plain) &&
	    text_equal(digest_of(buffer_bytes(&piece->plain)).hex, piece->digest.hex))
		written = pages_write(piece->file, buffer_bytes(&piece->plain), err);
	if (written)
		return lesser(written, 0);
	return archive_fail(piece->transfer->archive->name, ARCHIVE_DAMAGED, err);
}

static bool choose_next(struct piece *piece)
{
	struct transfer *transfer = piece->transfer;
	for (; transfer->file < transfer->archive->file_count;
	     transfer->file++, transfer->next = 0) {
		piece->file = &transfer->archive->files[transfer->file];
		if (transfer->next < piece->file->pieces.count)
			return text_copy(piece->digest.hex,
					 piece->file->pieces.items[transfer->next++]);
	}
	return false;
}

static int get_next(void *context, struct error *err)
{
	struct transfer *transfer = context;
	struct blobs *blobs = transfer->archives->blobs;
	uint64_t outages = blobs->outages;
	scoped(piece) piece = { transfer };
	if (!choose_next(&piece))
		return 0;
	name_piece(&piece);
	HOLD_SEMAPHORE(&transfer->archives->in_flight);
	if (blobs_check_since(blobs, outages, err) == 0 &&
	    blobs_get(blobs, piece.object.text, SEALED_MAX, &piece.sealed, err) == 0) {
		if (fiber_offload(unseal_and_write, &piece, err) < 0)
			return -1;
		return 1;
	}
	if (err->kind == ERR_NOT_FOUND || err->kind == ERR_TOO_LARGE)
		archive_fail(transfer->archive->name, ARCHIVE_DAMAGED, err);
	return -1;
}

int archive_get(struct archives *archives, struct archive *archive, int dir, struct error *err)
{
	struct transfer transfer = { archives, archive, archive_key(archives, archive->name), dir };
	if (fiber_offload(create_files, &transfer, err) < 0 ||
	    parallel_run(PIECES_AT_ONCE, get_next, &transfer, err) < 0)
		return -1;
	return fiber_offload(finish_files, &transfer, err);
}
