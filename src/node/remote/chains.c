#include "node/remote/chains.h"

#include "base/array.h"
#include "base/parallel.h"
#include "node/remote/bases.h"
#include "node/remote/references.h"
#include "node/storage/disk_room.h"

/* A download of the whole chain may take this much more than one of its first archive. */
#define SURPLUS_MIN MIB(256)

struct search {
	struct archives *archives;
	const struct strings *names;
	size_t next;
	bool lacks_one;
};

static enum parallel_step look_for_next(void *context, struct error *err)
{
	struct search *search = context;
	if (search->next == search->names->count)
		return PARALLEL_NONE_LEFT;
	enum lookup found =
		archive_exists(search->archives, search->names->items[search->next++], err);
	search->lacks_one |= found == LOOKUP_ABSENT;
	return found == LOOKUP_FAILED ? PARALLEL_FAILED : PARALLEL_STEP_DONE;
}

static bool has_room_for_more(const struct archive *parent, const struct machine_files *reference)
{
	uint64_t whole = 0;
	for (const char *const *name = referenced_files; *name; name++)
		whole += files_bytes(reference, *name);
	return parent->ancestors.count + 1 < ARCHIVE_CHAIN_MAX &&
	       parent->chain_bytes <= greater(whole, SURPLUS_MIN);
}

/* The renewal keeps a sweep off the parent, and so off all that it needs. */
static enum lookup find_usable(struct transfers *transfers, struct archive *parent,
			       const struct machine_files *reference, struct error *err)
{
	enum lookup stored = archive_renew(transfers->archives, parent, err);
	if (stored != LOOKUP_FOUND)
		return stored;
	if (!has_room_for_more(parent, reference))
		return LOOKUP_ABSENT;
	struct search search = { transfers->archives, &parent->ancestors };
	if (parallel_run(PARALLEL_MAX, look_for_next, &search, err) < 0)
		return LOOKUP_FAILED;
	return search.lacks_one ? LOOKUP_ABSENT : LOOKUP_FOUND;
}

int chain_extend(struct transfers *transfers, struct archive *archive, const char *name,
		 struct archive *parent, struct error *err)
{
	struct machine_files reference;
	if (!reference_find(name, &reference))
		return 0;
	transfers_note_use(transfers, name);
	*parent = archive_named(name);
	enum lookup usable = find_usable(transfers, parent, &reference, err);
	if (usable != LOOKUP_FOUND)
		return usable == LOOKUP_FAILED ? -1 : 0;

	archive_set_parent(archive, parent);
	for (const char *const *file_name = referenced_files; *file_name; file_name++) {
		struct archive_file *file = archive_find_file(archive, *file_name);
		if (!file || !archive_find_file(parent, *file_name) ||
		    !files_have(&reference, *file_name))
			continue;
		if (archive_set_base(archive, file, files_path(&reference, *file_name).text, name,
				     err) < 0)
			return -1;
	}
	return 0;
}

/* The ancestors that a download needs, from the nearest, each with only the files that count. */
struct chain {
	struct archive *items;
	size_t count;
	struct machine_files reference;
	struct strings referenced; /* the files that start as copies of the reference's */
};

static void chain_clear(struct chain *chain)
{
	for (size_t i = 0; i < chain->count; i++)
		archive_clear(&chain->items[i]);
	free(chain->items);
	strings_clear(&chain->referenced);
}

static void list_inherited(const struct archive *archive, struct strings *names)
{
	for (size_t i = 0; i < archive->file_count; i++)
		if (archive_inherits(archive, &archive->files[i]))
			strings_add(names, "%s", archive->files[i].name);
}

static bool has_all(const struct machine_files *reference, const struct strings *names)
{
	for (size_t i = 0; i < names->count; i++)
		if (!files_have(reference, names->items[i]))
			return false;
	return true;
}

static int read_ancestor(struct archives *archives, struct archive *ancestor,
			 const struct strings *wanted, struct error *err)
{
	if (archive_read_index(archives, ancestor, err) < 0)
		return -1;
	archive_keep_files(ancestor, wanted);
	if (ancestor->file_count != wanted->count)
		return archive_fail(ancestor->name, &archive_damaged, err);
	return 0;
}

static int read_chain(struct bucket_download *download, bool may_reuse, struct chain *chain,
		      struct id *reused, struct error *err)
{
	const struct strings *ancestors = &download->archive.ancestors;
	list_inherited(&download->archive, &chain->referenced);
	for (size_t i = 0; i < ancestors->count && chain->referenced.count; i++) {
		const char *name = ancestors->items[i];
		if (may_reuse && reference_find(name, &chain->reference) &&
		    has_all(&chain->reference, &chain->referenced)) {
			text_copy(reused->text, name);
			transfers_note_use(download->transfers, name);
			return 0;
		}
		struct archive *ancestor = array_add(chain->items, chain->count);
		*ancestor = archive_named(name);
		if (read_ancestor(download->transfers->archives, ancestor, &chain->referenced,
				  err) < 0)
			return -1;
		strings_clear(&chain->referenced);
		list_inherited(ancestor, &chain->referenced);
	}
	if (chain->referenced.count)
		return archive_fail(download->archive.name, &archive_damaged, err);
	return 0;
}

static int get_bases(struct bucket_download *download, const struct archive *archive,
		     struct error *err)
{
	for (size_t i = 0; i < archive->file_count; i++) {
		const struct archive_file *file = &archive->files[i];
		if (!file->base[0] || archive_inherits(archive, file))
			continue;
		if (base_get(download->transfers, file->base, download->files.folder, err) < 0)
			return -1;
	}
	return 0;
}

static uint64_t room_needed_mib(const struct bucket_download *download, const struct chain *chain)
{
	uint64_t bytes = bucket_download_bytes(download, &download->archive);
	for (size_t i = 0; i < chain->count; i++)
		bytes += bucket_download_bytes(download, &chain->items[i]);
	for (size_t i = 0; i < chain->referenced.count; i++)
		bytes += files_bytes(&chain->reference, chain->referenced.items[i]);
	return disk_mib_of(bytes);
}

struct cloning {
	const struct chain *chain;
	int dir;
};

static int clone_reference(void *arg, struct error *err)
{
	const struct cloning *cloning = arg;
	return reference_clone(&cloning->chain->reference, &cloning->chain->referenced,
			       cloning->dir, err);
}

int chain_download(struct bucket_download *download, bool may_reuse, struct id *reused,
		   struct error *err)
{
	struct transfers *transfers = download->transfers;
	scoped(chain) chain = { 0 };
	if (read_chain(download, may_reuse, &chain, reused, err) < 0)
		return -1;
	if (get_bases(download, &download->archive, err) < 0)
		return -1;
	for (size_t i = 0; i < chain.count; i++)
		if (get_bases(download, &chain.items[i], err) < 0)
			return -1;

	scoped(disk_claim) room = { 0 };
	if (disk_claim_begin(&room, transfers->disk_reserve_mib, room_needed_mib(download, &chain),
			     err) < 0)
		return -1;
	struct cloning cloning = { &chain, download->dir };
	if (chain.referenced.count && fiber_offload(clone_reference, &cloning, err) < 0)
		return -1;
	for (size_t left = chain.count; left > 0; left--)
		if (archive_apply(transfers->archives, &chain.items[left - 1], download->dir, err) <
		    0)
			return -1;
	return archive_get(transfers->archives, &download->archive, download->dir, err);
}
