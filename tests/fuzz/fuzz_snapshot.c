/* What describes a snapshot: its files on a node, and its index, pieces and listing in a bucket. */
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "fuzz.h"
#include "node/storage/checksums.h"
#include "node/storage/manifest.h"
#include "store/bucket/archive_objects.h"
#include "store/bucket/archive_pages.h"
#include "store/bucket/s3_xml.h"

static void fuzz_manifest(struct bytes input)
{
	struct error err;
	struct manifest manifest;
	scoped(buffer) first = { 0 }, second = { 0 };
	write_scratch_file(MANIFEST_FILE, input);
	if (manifest_load(".", &manifest, &err) < 0)
		return;
	manifest_write(&manifest, &first);
	write_scratch_file(MANIFEST_FILE, buffer_bytes(&first));
	ENSURE(manifest_load(".", &manifest, &err) == 0);
	manifest_write(&manifest, &second);
	ENSURE(bytes_equal(buffer_bytes(&first), buffer_bytes(&second)));
}

static void fuzz_checksums(struct bytes input)
{
	write_scratch_file(CHECKSUMS_FILE, next_part(&input));
	write_scratch_file("memory", input);
	checksums_verify(".", &(struct error){ 0 });
}

struct one_object {
	struct blobs blobs;
	struct buffer contents;
};

static int get_object(struct blobs *blobs, const char *key, size_t max, struct buffer *out,
		      struct error *err)
{
	buffer_add(out, buffer_bytes(&container_of(blobs, struct one_object, blobs)->contents));
	return 0;
}

/* The first part is sealed as an index is; any second one is the object as it stands. */
static void fuzz_index(struct bytes input)
{
	static const struct blobs_ops ops = { .get = get_object };
	struct one_object bucket = { { &ops } };
	struct bytes master_key = bytes_of_text("0123456789abcdef0123456789abcdef");
	struct archives *archives = archives_open(&bucket.blobs, master_key);
	struct mac check = mac_of(master_key, "airlock parcel check"),
		   key = archive_key(master_key, "a");
	struct bytes index = next_part(&input);
	buffer_add(&bucket.contents, input);
	if (!input.len) {
		buffer_add_text(&bucket.contents, "ALPARCEL");
		buffer_add_uint(&bucket.contents, 4, ARCHIVE_FORMAT);
		buffer_add(&bucket.contents, bytes_of(check.bytes, 8));
		archive_seal(&key, archive_object("a", ARCHIVE_INDEX).text, index,
			     &bucket.contents);
	}
	scoped(archive) archive = archive_named("a");
	if (archive_read_index(archives, &archive, &(struct error){ 0 }) == 0)
		for (const struct archive_file *file = archive.files;
		     file && file < archive.files + archive.file_count; file++)
			ENSURE(!strchr(file->name, '/') && file->name[0] != '.' &&
			       !strchr(file->base, '/') && file->mode <= ACCESSPERMS);
	archives_free(archives);
	buffer_clear(&bucket.contents);
}

static void fuzz_piece(struct bytes input)
{
	struct error err;
	auto_fd int fd = memfd_create("piece", MFD_CLOEXEC);
	struct archive_file file = { .fd = fd, .base_fd = -1, .size = 3 * ARCHIVE_PAGE + 1 };
	ENSURE(ftruncate(fd, (off_t)file.size) == 0 && pages_write(&file, input, &err) >= 0);
	ENSURE(lseek(fd, 0, SEEK_END) == (off_t)file.size);
}

static void fuzz_listing(struct bytes input)
{
	scoped(blob_page) page = { 0 };
	scoped(buffer) code = { 0 };
	s3_xml_text(input, "Code", &code);
	if (s3_xml_listing(input, "root/", &page))
		ENSURE(page.count <= S3_PAGE_KEYS);
}

void fuzz(struct bytes input)
{
	static void (*const ways[])(struct bytes) = { fuzz_manifest, fuzz_checksums, fuzz_index,
						      fuzz_piece, fuzz_listing };
	size_t way = next_byte(&input) % COUNT(ways);
	ways[way](input);
}
