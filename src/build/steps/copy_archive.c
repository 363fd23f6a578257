#include "build/steps/copy_archive.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/glob.h"
#include "build/syntax/file_mode.h"
#include "wire/fields.h"

struct writer {
	const struct selection *selection;
	const struct copy_layout *layout;
	const struct byte_sink *archive;
	json_t *first_names; /* by inode, the name under which a file with hard links was sent */
};

/* `name` is the path that the item gets below a target folder. */
typedef int item_visitor(void *context, const struct copy_source *source,
			 const struct bundle_item *item, const char *name, struct error *);

static bool is_excluded(const struct selection *selection, const char *name)
{
	for (size_t i = 0; i < selection->excluded.count; i++)
		if (glob_covers(selection->excluded.items[i], name))
			return true;
	return false;
}

static int visit_source(const struct selection *selection, const struct copy_source *source,
			item_visitor *visit, void *context, struct error *err)
{
	if (!source->bundle)
		return 0;
	if (source->file) {
		if (is_excluded(selection, source->name))
			return 0;
		return visit(context, source, source->file, source->name, err);
	}

	auto_free char *prefix = xformat("%s%s", source->folder, *source->folder ? "/" : "");
	const struct bundle_item *end = bundle_end(source->bundle);
	for (const struct bundle_item *item = bundle_lower_bound(source->bundle, prefix);
	     item != end; item++) {
		const char *name = text_after(item->name, prefix);
		if (!name)
			break;
		if (fiber_check_interrupt(err) < 0)
			return -1;
		if (!*name || is_excluded(selection, name))
			continue;
		if (visit(context, source, item, name, err) < 0)
			return -1;
	}
	return 0;
}

static int visit_items(const struct selection *selection, item_visitor *visit, void *context,
		       struct error *err)
{
	for (size_t i = 0; i < selection->count; i++)
		if (visit_source(selection, &selection->sources[i], visit, context, err) < 0)
			return -1;
	return 0;
}

static int set_entry_name(const struct copy_layout *layout, const char *subfolder, const char *name,
			  struct tar_entry *entry, struct error *err)
{
	bool fits;
	if (subfolder)
		fits = text_print(entry->name, "%s/%s/%s", layout->target, subfolder, name);
	else if (layout->is_into_folder)
		fits = text_print(entry->name, "%s/%s", layout->target, name);
	else
		fits = text_copy(entry->name, layout->target);
	if (!fits)
		return error_set(err, ERR_INVALID, "a path is too long");
	return 0;
}

/* The first name of a file is sent with its contents, and each later one as a link to the first. */
static void restore_hard_link(struct writer *writer, const struct copy_source *source,
			      const struct bundle_item *item, struct tar_entry *entry)
{
	char inode[48];
	text_print(inode, "%zu %" PRIu64, (size_t)(source - writer->selection->sources),
		   item->offset);
	const char *first = json_get_text(writer->first_names, inode);
	if (!first) {
		json_object_set_new(writer->first_names, inode, json_string(entry->name));
		return;
	}
	text_copy(entry->link, first);
	entry->type = TAR_HARD_LINK;
	entry->size = 0;
}

static int put_item(void *context, const struct copy_source *source, const struct bundle_item *item,
		    const char *name, struct error *err)
{
	struct writer *writer = context;
	const struct copy_layout *layout = writer->layout;
	bool keeps_owner = source->keeps_owners && !layout->has_owner;
	struct tar_entry entry = {
		.type = item->type,
		.mode = item->mode,
		.uid = keeps_owner ? item->uid : layout->uid,
		.gid = keeps_owner ? item->gid : layout->gid,
		.size = item->size,
		.major = item->major,
		.minor = item->minor,
		.modified = item->modified,
		.attributes = item->attributes,
	};
	if (layout->mode)
		file_mode_apply(layout->mode, item->type == TAR_FOLDER, &entry.mode);
	if (set_entry_name(layout, source->subfolder, name, &entry, err) < 0)
		return -1;
	/* As under Docker, an image cannot replace these three files. */
	if (tar_name_tidy(entry.name) &&
	    text_among(entry.name, STRINGS("etc/hostname", "etc/hosts", "etc/resolv.conf")))
		return 0;
	text_copy(entry.link, item->link);
	if (item->has_hard_links)
		restore_hard_link(writer, source, item, &entry);

	scoped(item_reader) reader = item_reader_of(source->bundle, item);
	struct byte_source contents = item_source(&reader);
	return tar_put(writer->archive, &entry, &contents, err);
}

int copy_archive_put(const struct selection *selection, const struct copy_layout *layout,
		     const struct byte_sink *archive, struct error *err)
{
	json_auto_t *first_names = json_object();
	struct writer writer = { selection, layout, archive, first_names };
	return visit_items(selection, put_item, &writer, err);
}

/* Modification times stay out of the digest, so that a fresh checkout finds its steps cached. */
static int hash_item(void *sum, const struct copy_source *source, const struct bundle_item *item,
		     const char *name, struct error *err)
{
	const char *texts[] = { name, item->link, item->digest.hex, NULL };
	const uint64_t numbers[] = {
		!source->file,
		item->type,
		item->mode,
		item->major,
		item->minor,
		source->keeps_owners ? item->uid : 0,
		source->keeps_owners ? item->gid : 0,
	};
	scoped(buffer) all = { 0 };
	field_put_texts(&all, 0, &(struct strings){ (char **)texts, COUNT(texts) - 1 });
	field_put(&all, 0, bytes_of(numbers, sizeof(numbers)));
	field_put(&all, 0, buffer_bytes(&item->attributes));
	digester_add(sum, buffer_bytes(&all));
	return 0;
}

static void hash_source(struct digester *sum, const struct copy_source *source)
{
	if (source->repository)
		digester_add(sum, bytes_of_text(git_source_digest(source->repository).hex));
	if (source->subfolder)
		digester_add(sum, bytes_of(source->subfolder, strlen(source->subfolder) + 1));
}

int copy_archive_digest(const struct selection *selection, struct digest *digest, struct error *err)
{
	owned(digester) sum = digester_new();
	if (visit_items(selection, hash_item, sum, err) < 0)
		return -1;
	for (size_t i = 0; i < selection->count; i++)
		hash_source(sum, &selection->sources[i]);
	*digest = digester_result(sum);
	return 0;
}
