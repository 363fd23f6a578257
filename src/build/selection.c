#include "build/selection.h"

#include "archive/decompress.h"
#include "archive/pack.h"
#include "base/alloc.h"
#include "base/glob.h"
#include "build/fetch.h"

#define WILDCARDS "*?["
#define BUNDLES_MAX 256
#define SOURCES_MAX 100000

void selection_clear(struct selection *selection)
{
	for (size_t i = 0; i < selection->count; i++) {
		free(selection->sources[i].folder);
		free(selection->sources[i].name);
	}
	for (size_t i = 0; i < selection->bundle_count; i++)
		bundle_free(selection->bundles[i]);
	free(selection->sources);
	free(selection->bundles);
	strings_clear(&selection->excluded);
}

/* The selection owns the bundle from here on, even if that fails. The limits count the earlier
 * bundles only, since this one may still be empty. A NULL bundle is passed through. */
static struct bundle *adopt_bundle(struct selection *selection, struct bundle *bundle,
				   struct error *err)
{
	if (!bundle)
		return NULL;
	selection->bundles = xrealloc(selection->bundles,
				      (selection->bundle_count + 1) * sizeof(struct bundle *));
	selection->bundles[selection->bundle_count++] = bundle;
	uint64_t items = 0, bytes = 0;
	for (size_t i = 0; i + 1 < selection->bundle_count; i++) {
		items += selection->bundles[i]->count;
		bytes += selection->bundles[i]->size;
	}
	if (selection->bundle_count > BUNDLES_MAX || items > BUNDLE_ITEMS_MAX ||
	    bytes > MIB(1024 * BUNDLE_GIB_MAX)) {
		error_set(err, ERR_TOO_LARGE,
			  "its downloads, archives and sources in other stages are too many or too "
			  "large");
		return NULL;
	}
	return bundle;
}

/* The array doubles whenever the count is one less than a power of two. */
static void add_source(struct selection *selection, struct copy_source source)
{
	if ((selection->count & (selection->count + 1)) == 0)
		selection->sources =
			xrealloc(selection->sources, (2 * selection->count + 1) * sizeof(source));
	selection->sources[selection->count++] = source;
}

static void add_file(struct selection *selection, const struct bundle *bundle,
		     const struct bundle_item *file, const char *name, bool keeps_owners)
{
	add_source(selection, (struct copy_source){ bundle, file, .name = xstrdup(name),
						    .keeps_owners = keeps_owners });
}

static void add_folder(struct selection *selection, const struct bundle *bundle, const char *folder,
		       bool keeps_owners)
{
	add_source(selection, (struct copy_source){ bundle, .folder = xstrdup(folder),
						    .keeps_owners = keeps_owners });
}

/* As in Docker, ADD knows an archive by its contents and not by its name. */
static bool is_archive(const struct bundle *bundle, const struct bundle_item *item)
{
	if (item->type != TAR_FILE)
		return false;
	scoped(item_reader) file = item_reader_of(bundle, item);
	owned(decompressor) decompressor = decompressor_new(item_source(&file));
	struct tar_reader reader = { decompressor_source(decompressor) };
	scoped(tar_entry) entry = { 0 };
	return tar_next(&reader, &entry, &(struct error){ 0 }) > 0;
}

static int add_archive(struct selection *selection, const struct bundle *bundle,
		       const struct bundle_item *item, struct error *err)
{
	scoped(item_reader) file = item_reader_of(bundle, item);
	struct bundle *unpacked = bundle_of_archive(bundle->node, item_source(&file), err);
	if (!adopt_bundle(selection, unpacked, err))
		return -1;
	add_folder(selection, unpacked, "", true);
	return 0;
}

/* An archive need not have an entry for a folder, so a name with items below it counts as one. */
static bool is_folder(const struct bundle *bundle, const char *name)
{
	const struct bundle_item *item = bundle_find(bundle, name);
	if (item)
		return item->type == TAR_FOLDER;
	if (!name[0])
		return true;
	auto_free char *prefix = xformat("%s/", name);
	const struct bundle_item *first = bundle_lower_bound(bundle, prefix);
	return first != bundle_end(bundle) && text_after(first->name, prefix);
}

static int add_path(struct selection *selection, const struct step *step,
		    const struct bundle *bundle, const char *path, struct error *err)
{
	bool keeps_owners = step->from_stage != NULL;
	const struct bundle_item *item = NULL;
	char resolved[TAR_NAME_MAX];
	if (bundle_resolve(bundle, path, resolved)) {
		if (is_folder(bundle, resolved)) {
			add_folder(selection, bundle, resolved, keeps_owners);
			return 0;
		}
		item = bundle_find(bundle, resolved);
	}
	if (!item)
		item = bundle_find(bundle, path); /* a dangling link is copied as it is */
	if (!item)
		return error_set(err, ERR_NOT_FOUND, "%.200s is not in the context, or is ignored",
				 path);

	if (step->instruction->keyword == KEYWORD_ADD && is_archive(bundle, item)) {
		if (add_archive(selection, bundle, item, err) < 0)
			return error_wrap(err, "%.200s", path);
		return 0;
	}
	char name[TAR_NAME_MAX];
	pack_name_of(path, name);
	add_file(selection, bundle, item, name, keeps_owners);
	return 0;
}

/* Copies a file or folder out of the stage that --from names. */
static struct bundle *fetch_part(struct selection *selection, const struct step *step,
				 const char *path, struct error *err)
{
	struct bundle *bundle = bundle_new(step->job->parts->node, err);
	if (!adopt_bundle(selection, bundle, err))
		return NULL;
	scoped(file_link) link = { 0 };
	struct byte_sink sink = bundle_sink(bundle);
	if (stage_open(step->job, step->from_stage, err) < 0 ||
	    job_open_bare_files(step->job, &step->from_stage->sandbox, &link, err) < 0 ||
	    guest_pack(&link, path, FOLLOW_LINK, err) < 0 ||
	    file_link_receive_data(&link, &sink, err) < 0 || bundle_index_archive(bundle, err) < 0)
		return NULL;
	return bundle;
}

static int fetch_path(struct selection *selection, const struct step *step, const char *path,
		      struct error *err)
{
	char name[TAR_NAME_MAX];
	pack_name_of(path, name);
	const struct bundle *bundle = fetch_part(selection, step, path, err);
	if (!bundle)
		return -1;
	return add_path(selection, step, bundle, name, err);
}

/* Adds what `path` names, or what it matches if it is a pattern. `folder_in_stage` is where the
 * bundle was fetched from, or NULL for the context. */
static int add_matches(struct selection *selection, const struct step *step,
		       const struct bundle *bundle, const char *folder_in_stage, const char *path,
		       struct error *err)
{
	char pattern[TAR_NAME_MAX];
	if (!bundle_resolve(NULL, path, pattern) || !strpbrk(pattern, WILDCARDS) ||
	    bundle_find(bundle, pattern))
		return add_path(selection, step, bundle, path, err);
	for (size_t i = 0; i < bundle->count; i++) {
		const struct bundle_item *item = &bundle->items[i];
		if (selection->count > SOURCES_MAX)
			return error_set(err, ERR_TOO_LARGE, "it has over %d sources", SOURCES_MAX);
		if (fiber_check_interrupt(err) < 0)
			return -1;
		if (!glob_matches(pattern, item->name))
			continue;
		/* A link may lead out of the fetched folder, so its target is fetched by itself. */
		if (folder_in_stage && item->type == TAR_SYMLINK) {
			struct path link = path_of("%s/%s", folder_in_stage, item->name);
			if (fetch_path(selection, step, link.text, err) == 0)
				continue;
		}
		if (add_path(selection, step, bundle, item->name, err) < 0)
			return -1;
	}
	return 0;
}

static int add_from_stage(struct selection *selection, struct step *step, const char *path,
			  struct error *err)
{
	size_t fixed = strcspn(path, WILDCARDS);
	if (!path[fixed]) {
		auto_free char *absolute = xformat("/%s", path);
		return fetch_path(selection, step, absolute, err);
	}

	/* For a pattern, the last folder before the first wildcard is fetched. */
	while (fixed && path[fixed - 1] != '/')
		fixed--;
	auto_free char *folder = xformat("/%.*s.", (int)fixed, path);
	const struct bundle *bundle = fetch_part(selection, step, folder, err);
	if (!bundle)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	return add_matches(selection, step, bundle, folder, path + fixed, err);
}

static int add_stream(struct selection *selection, const struct step *step,
		      struct byte_source contents, const char *name, uint64_t mode,
		      struct error *err)
{
	struct bundle *bundle = bundle_new(step->job->parts->node, err);
	if (!adopt_bundle(selection, bundle, err))
		return -1;
	struct byte_sink sink = bundle_sink(bundle);
	if (flow_copy(&contents, &sink, err) < 0 || bundle_index_file(bundle, name, mode, err) < 0)
		return -1;
	add_file(selection, bundle, &bundle->items[0], name, false);
	return 0;
}

static int add_download(struct selection *selection, const struct step *step, const char *url,
			struct error *err)
{
	const char *flag = instruction_flag(step->instruction, "checksum");
	auto_free char *checksum = word_expand(flag ? flag : "", &step->expander, err);
	auto_free char *path = xformat("%.*s", (int)strcspn(url, "?#"), url);
	char name[TAR_NAME_MAX];
	pack_name_of(path, name);
	if (text_equal(strrchr(name, '.'), ".git"))
		return error_set(err, ERR_INVALID,
				 "ADD of a Git repository is not supported: RUN git clone");
	if (!checksum)
		return -1;

	const struct fetch_request request = {
		.policies = step->job->parts->policies,
		.policy = step->job->sandbox_spec.network_policy,
		.url = url,
	};
	scoped(fetched) reply = { 0 };
	if (fetch_open(&request, &reply, err) < 0)
		return -1;
	if (reply.head.status != 200)
		return error_set(err, ERR_PRECONDITION, "the server answered %d",
				 reply.head.status);
	if (add_stream(selection, step, fetched_body(&reply), name, 0600, err) < 0)
		return -1;

	const char *found = selection->sources[selection->count - 1].file->digest.hex;
	if (flag && !text_equal(text_after(checksum, "sha256:"), found))
		return error_set(err, ERR_PRECONDITION, "the download's checksum is sha256:%s",
				 found);
	return 0;
}

static int read_heredoc(const struct step *step, const json_t *heredoc, struct buffer *contents,
			struct error *err)
{
	const char *text = json_get_text(heredoc, "text");
	if (!text) {
		base64_decode(bytes_of_text(json_get_text(heredoc, "base64")), contents);
		return 0;
	}
	if (!json_get_bool(heredoc, "expands")) {
		buffer_add_text(contents, text);
		return 0;
	}
	auto_free char *expanded = heredoc_expand(text, &step->expander, err);
	if (!expanded)
		return -1;
	buffer_add_text(contents, expanded);
	return 0;
}

static int add_heredoc(struct selection *selection, const struct step *step, const json_t *heredoc,
		       struct error *err)
{
	scoped(buffer) contents = { 0 };
	if (read_heredoc(step, heredoc, &contents, err) < 0)
		return -1;
	struct bytes rest = buffer_bytes(&contents);
	const char *name = json_get_text(heredoc, "name");
	return add_stream(selection, step, source_of_bytes(&rest), name, 0644, err);
}

static int add_blob(struct selection *selection, const struct bundle *context, const char *hex,
		    struct error *err)
{
	for (size_t i = 0; context && i < context->count; i++) {
		const struct bundle_item *item = &context->items[i];
		if (item->type == TAR_FILE && text_equal(item->digest.hex, hex)) {
			add_file(selection, context, item, hex, false);
			return 0;
		}
	}
	return error_set(err, ERR_NOT_FOUND, "no file in the context has the SHA-256 digest %s",
			 hex);
}

int selection_add(struct selection *selection, struct step *step, const char *word,
		  struct error *err)
{
	const struct instruction *instruction = step->instruction;
	if (text_after(word, "<<")) {
		const json_t *heredoc =
			json_array_get(instruction->heredocs, selection->heredocs_used);
		selection->heredocs_used++;
		if (heredoc)
			return add_heredoc(selection, step, heredoc, err);
	}
	const char *blob = instruction_flag(instruction, "blob");
	if (blob)
		return add_blob(selection, step->job->context, blob, err);

	auto_free char *path = word_expand(word, &step->expander, err);
	if (!path)
		return -1;
	if (step->from_stage)
		return add_from_stage(selection, step, path, err);
	if (strstr(path, "://") || text_after(path, "git@")) {
		if (instruction->keyword != KEYWORD_ADD)
			return error_set(err, ERR_INVALID, "only ADD takes a URL");
		return add_download(selection, step, path, err);
	}
	const struct bundle *context =
		instruction->context ? instruction->context : step->job->context;
	if (!context)
		return error_set(err, ERR_INVALID, "the build has no context to copy %.200s from",
				 path);
	return add_matches(selection, step, context, NULL, path, err);
}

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

int selection_visit(const struct selection *selection, item_visitor *visit, void *context,
		    struct error *err)
{
	for (size_t i = 0; i < selection->count; i++)
		if (visit_source(selection, &selection->sources[i], visit, context, err) < 0)
			return -1;
	return 0;
}
