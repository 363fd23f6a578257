/* Writes, reads and renews an archive's index. */
#include <sys/stat.h>

#include "base/json.h"
#include "store/bucket/archive_private.h"

#define MAGIC "ALPARCEL"
#define CHECK_SIZE 8
#define INDEX_MAX MIB(64) /* enough for 3 TiB of pages */
#define FILES_MAX 1024
#define FILE_SIZE_MAX ((int64_t)1 << 50)

struct coding {
	const struct archives *archives;
	struct archive *archive;
	struct buffer object;
};

static void coding_clear(struct coding *coding)
{
	buffer_clear(&coding->object);
}

static struct mac check_of(const struct archives *archives)
{
	return mac_of(buffer_bytes(&archives->master_key), "airlock parcel check");
}

static json_t *array_of(const struct strings *texts)
{
	json_t *array = json_array();
	for (size_t i = 0; i < texts->count; i++)
		json_array_append_new(array, json_string(texts->items[i]));
	return array;
}

static json_t *describe_file(const struct archive_file *file)
{
	return json_pack("{ss si sI sI ss* so}", "name", file->name, "mode", (int)file->mode,
			 "size", (json_int_t)file->size, "bytes", (json_int_t)file->bytes, "base",
			 file->base[0] ? file->base : NULL, "pieces", array_of(&file->pieces));
}

static int encode(void *arg, struct error *err)
{
	struct coding *coding = arg;
	const struct archive *archive = coding->archive;
	json_t *files = json_array();
	for (size_t i = 0; i < archive->file_count; i++)
		json_array_append_new(files, describe_file(&archive->files[i]));
	json_auto_t *index =
		json_pack("{so so}", "needs", array_of(&archive->needs), "files", files);
	scoped(buffer) text = { 0 };
	json_write(index, &text);
	if (text.len > INDEX_MAX || archive->file_count > FILES_MAX)
		return error_set(err, ERR_TOO_LARGE, "%s is too large for a parcel", archive->name);

	struct mac check = check_of(coding->archives),
		   key = archive_key(coding->archives, archive->name);
	buffer_add_text(&coding->object, MAGIC);
	buffer_add_uint(&coding->object, 4, ARCHIVE_FORMAT);
	buffer_add(&coding->object, bytes_of(check.bytes, CHECK_SIZE));
	archive_seal(&key, archive_object(archive->name, ARCHIVE_INDEX).text, buffer_bytes(&text),
		     &coding->object);
	return 0;
}

static bool read_texts(const json_t *array, bool (*is_valid)(const char *), struct strings *texts)
{
	for (size_t i = 0; i < json_array_size(array); i++) {
		const char *text = json_string_value(json_array_get(array, i));
		if (!is_valid(text))
			return false;
		strings_add(texts, "%s", text);
	}
	return json_is_array(array);
}

static bool read_file(const json_t *entry, struct archive *archive)
{
	const char *name = json_get_text(entry, "name"), *base = json_get_text(entry, "base");
	if (!archive_name_valid(name) || (base && !strings_contain(&archive->needs, base)))
		return false;
	struct archive_file *file = archive_append(archive);
	text_copy(file->name, name);
	text_copy(file->base, base ? base : "");
	file->mode = (mode_t)json_get_int(entry, "mode") & ACCESSPERMS;
	file->size = (uint64_t)json_get_int(entry, "size");
	file->bytes = (uint64_t)json_get_int(entry, "bytes");
	return file->size <= FILE_SIZE_MAX && file->bytes <= FILE_SIZE_MAX &&
	       read_texts(json_object_get(entry, "pieces"), digest_valid, &file->pieces);
}

static bool read_contents(struct bytes text, struct archive *archive)
{
	json_auto_t *index = json_parse(text, &(struct error){ 0 });
	const json_t *files = json_object_get(index, "files");
	if (!read_texts(json_object_get(index, "needs"), archive_name_valid, &archive->needs) ||
	    !json_is_array(files) || json_array_size(files) > FILES_MAX)
		return false;
	for (size_t i = 0; i < json_array_size(files); i++)
		if (!read_file(json_array_get(files, i), archive))
			return false;
	return true;
}

static int decode(void *arg, struct error *err)
{
	struct coding *coding = arg;
	const char *name = coding->archive->name;
	struct mac check = check_of(coding->archives), key = archive_key(coding->archives, name);
	struct bytes rest = buffer_bytes(&coding->object), magic, its_check;
	uint64_t format;
	if (!bytes_split(&rest, strlen(MAGIC), &magic) ||
	    !bytes_equal(magic, bytes_of_text(MAGIC)) || !bytes_split_uint(&rest, 4, &format))
		return archive_fail(name, ARCHIVE_DAMAGED, err);
	if (format > ARCHIVE_FORMAT)
		return archive_fail(name, ARCHIVE_NEWER, err);
	if (format != ARCHIVE_FORMAT || !bytes_split(&rest, CHECK_SIZE, &its_check))
		return archive_fail(name, ARCHIVE_DAMAGED, err);
	if (!bytes_equal(its_check, bytes_of(check.bytes, CHECK_SIZE)))
		return archive_fail(name, ARCHIVE_FOREIGN, err);
	scoped(buffer) text = { 0 };
	if (!archive_unseal(&key, archive_object(name, ARCHIVE_INDEX).text, rest, INDEX_MAX,
			    &text) ||
	    !read_contents(buffer_bytes(&text), coding->archive))
		return archive_fail(name, ARCHIVE_DAMAGED, err);
	return 0;
}

static int fetch(struct coding *coding, struct error *err)
{
	const char *name = coding->archive->name;
	if (!name[0])
		return error_set(err, ERR_INVALID, "a parcel has a bad name");
	if (blobs_get(coding->archives->blobs, archive_object(name, ARCHIVE_INDEX).text, INDEX_MAX,
		      &coding->object, err) == 0)
		return fiber_offload(decode, coding, err);
	if (err->kind == ERR_NOT_FOUND || err->kind == ERR_TOO_LARGE)
		archive_fail(name, err->kind == ERR_NOT_FOUND ? ARCHIVE_MISSING : ARCHIVE_DAMAGED,
			     err);
	return -1;
}

static int is_whole(const struct archives *archives, const struct archive *archive,
		    struct error *err)
{
	scoped(strings) wanted = { 0 };
	scoped(blob_page) page = { 0 };
	size_t found = 0;
	archive_list_objects(archives, archive, &wanted);
	do {
		if (blobs_list(archives->blobs, archive_object(archive->name, "").text, &page,
			       err) < 0)
			return -1;
		for (size_t i = 0; i < page.count; i++)
			found += sorted_contain(&wanted, page.items[i].key);
	} while (page.next);
	return found == wanted.count;
}

static int store(const struct coding *coding, struct error *err)
{
	if (blobs_put(coding->archives->blobs,
		      archive_object(coding->archive->name, ARCHIVE_INDEX).text,
		      buffer_bytes(&coding->object), err) < 0)
		return -1;
	return is_whole(coding->archives, coding->archive, err);
}

int archive_write_index(struct archives *archives, const struct archive *archive, struct error *err)
{
	scoped(coding) coding = { archives, (struct archive *)archive };
	if (fiber_offload(encode, &coding, err) < 0)
		return -1;
	return store(&coding, err);
}

int archive_read_index(struct archives *archives, struct archive *archive, struct error *err)
{
	scoped(coding) coding = { archives, archive };
	return fetch(&coding, err);
}

/* The same bytes go back, so that members which only a later release knows are kept. */
int archive_renew(struct archives *archives, struct archive *archive, struct error *err)
{
	scoped(coding) coding = { archives, archive };
	if (fetch(&coding, err) == 0)
		return store(&coding, err);
	if (!archive_failed_as(err, ARCHIVE_MISSING) && !archive_failed_as(err, ARCHIVE_DAMAGED))
		return -1;
	return 0;
}

int archive_exists(struct archives *archives, const char *name, struct error *err)
{
	return blobs_exists(archives->blobs, archive_object(name, ARCHIVE_INDEX).text, err);
}
