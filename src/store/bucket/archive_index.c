#include "store/bucket/archive_index.h"

#include <sys/stat.h>

#include "base/json.h"
#include "store/bucket/archive_objects.h"
#include "store/bucket/archives.h"

#define MAGIC "ALPARCEL"
#define CHECK_SIZE 8
#define INDEX_MAX MIB(64) /* enough for 3 TiB of pages */
#define FILES_MAX 1024
#define FILE_SIZE_MAX ((int64_t)1 << 50)

/* An archive and its index object, for a worker that turns either into the other. */
struct coding {
	const struct archives *archives;
	struct archive *archive;
	struct buffer object;
};

static void coding_clear(struct coding *coding)
{
	buffer_clear(&coding->object);
}

static struct mac key_check(const struct archives *archives)
{
	return mac_of(archives_master_key(archives), "airlock parcel check");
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
	json_auto_t *index = json_pack("{so so sI so}", "needs", array_of(&archive->needs),
				       "ancestors", array_of(&archive->ancestors), "chain_bytes",
				       (json_int_t)archive->chain_bytes, "files", files);
	scoped(buffer) text = { 0 };
	json_write(index, &text);
	if (text.len > INDEX_MAX || archive->file_count > FILES_MAX)
		return error_set(err, ERR_TOO_LARGE, "%s is too large for an archive",
				 archive->name);

	struct mac check = key_check(coding->archives);
	struct mac key = archive_key(archives_master_key(coding->archives), archive->name);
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
	if (file->size > FILE_SIZE_MAX || file->bytes > FILE_SIZE_MAX)
		return false;
	return read_texts(json_object_get(entry, "pieces"), digest_valid, &file->pieces);
}

static bool read_contents(struct bytes text, struct archive *archive)
{
	json_auto_t *index = json_parse(text, &(struct error){ 0 });
	const json_t *files = json_object_get(index, "files");
	if (!read_texts(json_object_get(index, "needs"), archive_name_valid, &archive->needs))
		return false;
	const json_t *ancestors = json_object_get(index, "ancestors");
	if (ancestors && !read_texts(ancestors, archive_name_valid, &archive->ancestors))
		return false;
	if (archive->ancestors.count >= ARCHIVE_CHAIN_MAX)
		return false;
	archive->chain_bytes = (uint64_t)json_get_int(index, "chain_bytes");
	if (!json_is_array(files) || json_array_size(files) > FILES_MAX)
		return false;
	for (size_t i = 0; i < json_array_size(files); i++)
		if (!read_file(json_array_get(files, i), archive))
			return false;
	return true;
}

/* Takes the part that is in the clear off an index. Returns what is wrong with it, or NULL. */
static const struct error_cause *split_preamble(const struct archives *archives,
						struct bytes *index)
{
	struct bytes magic, check;
	uint64_t format;
	if (!bytes_split(index, strlen(MAGIC), &magic) || !bytes_equal(magic, bytes_of_text(MAGIC)))
		return &archive_damaged;
	if (!bytes_split_uint(index, 4, &format))
		return &archive_damaged;
	if (format > ARCHIVE_FORMAT)
		return &archive_too_new;
	if (!format || !bytes_split(index, CHECK_SIZE, &check))
		return &archive_damaged;
	struct mac expected = key_check(archives);
	if (!bytes_equal(check, bytes_of(expected.bytes, CHECK_SIZE)))
		return &archive_foreign;
	return NULL;
}

static int decode(void *arg, struct error *err)
{
	struct coding *coding = arg;
	const char *name = coding->archive->name;
	struct bytes sealed = buffer_bytes(&coding->object);
	const struct error_cause *fault = split_preamble(coding->archives, &sealed);
	if (fault)
		return archive_fail(name, fault, err);
	struct mac key = archive_key(archives_master_key(coding->archives), name);
	scoped(buffer) text = { 0 };
	if (!archive_unseal(&key, archive_object(name, ARCHIVE_INDEX).text, sealed, INDEX_MAX,
			    &text))
		return archive_fail(name, &archive_damaged, err);
	if (!read_contents(buffer_bytes(&text), coding->archive))
		return archive_fail(name, &archive_damaged, err);
	return 0;
}

static int fetch(struct coding *coding, struct error *err)
{
	const char *name = coding->archive->name;
	if (!name[0])
		return error_set(err, ERR_INVALID, "an archive has a bad name");
	struct object_key object = archive_object(name, ARCHIVE_INDEX);
	if (blobs_get(coding->archives->blobs, object.text, INDEX_MAX, &coding->object, err) < 0) {
		if (err->kind == ERR_NOT_FOUND)
			return archive_fail(name, &archive_missing, err);
		if (err->kind == ERR_TOO_LARGE)
			return archive_fail(name, &archive_damaged, err);
		return -1;
	}
	return fiber_offload(decode, coding, err);
}

static enum lookup find_all_objects(const struct archives *archives, const struct archive *archive,
				    struct error *err)
{
	scoped(strings) wanted = { 0 };
	archive_list_objects(archives_master_key(archives), archive, &wanted);
	struct object_key prefix = archive_object(archive->name, "");
	scoped(blob_page) page = { 0 };
	size_t found = 0;
	do {
		if (blobs_list(archives->blobs, prefix.text, &page, err) < 0)
			return LOOKUP_FAILED;
		for (size_t i = 0; i < page.count; i++)
			if (strings_contain_sorted(&wanted, page.items[i].key))
				found++;
	} while (page.next);
	return found == wanted.count ? LOOKUP_FOUND : LOOKUP_ABSENT;
}

static enum lookup store(const struct coding *coding, struct error *err)
{
	struct object_key object = archive_object(coding->archive->name, ARCHIVE_INDEX);
	if (blobs_put(coding->archives->blobs, object.text, buffer_bytes(&coding->object), err) < 0)
		return LOOKUP_FAILED;
	return find_all_objects(coding->archives, coding->archive, err);
}

enum lookup archive_write_index(struct archives *archives, const struct archive *archive,
				struct error *err)
{
	scoped(coding) coding = { archives, (struct archive *)archive };
	if (fiber_offload(encode, &coding, err) < 0)
		return LOOKUP_FAILED;
	return store(&coding, err);
}

int archive_read_index(struct archives *archives, struct archive *archive, struct error *err)
{
	scoped(coding) coding = { archives, archive };
	return fetch(&coding, err);
}

/* The same bytes go back, so that members which only a later release knows are kept. */
enum lookup archive_renew(struct archives *archives, struct archive *archive, struct error *err)
{
	scoped(coding) coding = { archives, archive };
	if (fetch(&coding, err) == 0)
		return store(&coding, err);
	if (err->cause == &archive_missing || err->cause == &archive_damaged)
		return LOOKUP_ABSENT;
	return LOOKUP_FAILED;
}

enum lookup archive_exists(struct archives *archives, const char *name, struct error *err)
{
	return blobs_exists(archives->blobs, archive_object(name, ARCHIVE_INDEX).text, err);
}
