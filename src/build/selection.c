#include "build/selection.h"

#include "archive/decompress.h"
#include "archive/pack.h"
#include "base/alloc.h"
#include "base/glob.h"
#include "build/fetch.h"

#define WILDCARDS "*?["
#define BUNDLES_MAX 256
#define PICKS_MAX 100000

void selection_clear(struct selection *selection)
{
	for (size_t i = 0; i < selection->count; i++) {
		free(selection->picks[i].folder);
		free(selection->picks[i].name);
	}
	for (size_t i = 0; i < selection->bundle_count; i++)
		bundle_free(selection->bundles[i]);
	free(selection->picks);
	free(selection->bundles);
	strings_clear(&selection->excluded);
}

/* Takes it, also on failure. */
static struct bundle *keep(struct selection *selection, struct bundle *bundle, struct error *err)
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
	if (selection->bundle_count <= BUNDLES_MAX && items <= BUNDLE_ITEMS_MAX &&
	    bytes <= MIB(1024 * BUNDLE_GIB_MAX))
		return bundle;
	error_set(err, ERR_TOO_LARGE,
		  "its downloads, archives and sources in other stages are too many or too large");
	return NULL;
}

static int add_pick(struct selection *selection, struct pick pick)
{
	if ((selection->count & (selection->count + 1)) == 0)
		selection->picks =
			xrealloc(selection->picks, (2 * selection->count + 1) * sizeof(pick));
	pick.folder = xstrdup(pick.folder);
	pick.name = xstrdup(pick.name);
	selection->picks[selection->count++] = pick;
	return 0;
}

/* It is the contents that tell, not the name. */
static bool is_archive(const struct bundle *bundle, const struct bundle_item *item)
{
	scoped(item_reader) file = item_reader_of(bundle, item);
	owned(decompressor) decompressor = decompressor_new(item_source(&file));
	scoped(tar_entry) entry = { 0 };
	return item->type == TAR_FILE &&
	       tar_next(&(struct tar_reader){ decompressor_source(decompressor) }, &entry,
			&(struct error){ 0 }) > 0;
}

static int add_path(struct selection *selection, const struct step *step,
		    const struct bundle *bundle, const char *path, struct error *err)
{
	char real[TAR_NAME_MAX], name[TAR_NAME_MAX];
	bool is_resolved = bundle_resolve(bundle, path, real);
	const struct bundle_item *item = is_resolved ? bundle_find(bundle, real) : NULL,
				 *below = bundle_lower_bound(bundle, path_of("%s/", real).text);
	bool has_contents =
		is_resolved && (!real[0] || (below && below < bundle->items + bundle->count &&
					     text_after(text_after(below->name, real), "/")));
	if (item ? item->type == TAR_FOLDER : has_contents)
		return add_pick(selection, (struct pick){ bundle, .folder = real,
							  .keeps_owners = step->source });
	item = item ? item : bundle_find(bundle, path); /* a link that leads nowhere */
	if (!item)
		return error_set(err, ERR_NOT_FOUND, "%.200s is not in the context, or is ignored",
				 path);
	pack_name_of(path, name);
	if (step->instruction->keyword != KEYWORD_ADD || !is_archive(bundle, item))
		return add_pick(selection, (struct pick){ bundle, item, .name = name,
							  .keeps_owners = step->source });

	scoped(item_reader) file = item_reader_of(bundle, item);
	const struct bundle *unpacked =
		keep(selection, bundle_of_archive(bundle->node, item_source(&file), err), err);
	if (!unpacked)
		return error_wrap(err, "%.200s", path);
	return add_pick(selection, (struct pick){ unpacked, .folder = "", .keeps_owners = true });
}

static struct bundle *fetch_part(struct selection *selection, const struct step *step,
				 const char *path, struct error *err)
{
	scoped(file_link) link = { 0 };
	struct bundle *bundle = keep(selection, bundle_new(step->job->parts->node, err), err);
	struct byte_sink sink = bundle_sink(bundle);
	if (!bundle || stage_open(step->job, step->source, err) < 0 ||
	    job_open_bare_files(step->job, &step->source->sandbox, &link, err) < 0 ||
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
		if (selection->count > PICKS_MAX)
			return error_set(err, ERR_TOO_LARGE, "it has over %d sources", PICKS_MAX);
		if (fiber_check_interrupt(err) < 0)
			return -1;
		if (!glob_matches(pattern, item->name))
			continue;
		/* A link may lead out of the part of a stage that has been fetched. */
		bool is_fetched =
			folder_in_stage && item->type == TAR_SYMLINK &&
			fetch_path(selection, step,
				   path_of("%s/%s", folder_in_stage, item->name).text, err) == 0;
		if (!is_fetched && add_path(selection, step, bundle, item->name, err) < 0)
			return -1;
	}
	return 0;
}

/* Only what lies below the last folder before any wildcard is fetched. */
static int add_from_stage(struct selection *selection, struct step *step, const char *path,
			  struct error *err)
{
	size_t fixed = strcspn(path, WILDCARDS);
	bool is_pattern = path[fixed];
	while (is_pattern && fixed && path[fixed - 1] != '/')
		fixed--;
	auto_free char *part = xformat("/%.*s%s", (int)fixed, path, is_pattern ? "." : "");
	if (!is_pattern)
		return fetch_path(selection, step, part, err);
	const struct bundle *bundle = fetch_part(selection, step, part, err);
	if (!bundle)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	return add_matches(selection, step, bundle, part, path + fixed, err);
}

static int add_stream(struct selection *selection, const struct step *step,
		      struct byte_source source, const char *name, uint64_t mode, struct error *err)
{
	struct bundle *bundle = keep(selection, bundle_new(step->job->parts->node, err), err);
	struct byte_sink sink = bundle_sink(bundle);
	if (!bundle || flow_copy(&source, &sink, err) < 0 ||
	    bundle_index_file(bundle, name, mode, err) < 0)
		return -1;
	return add_pick(selection, (struct pick){ bundle, bundle->items, .name = (char *)name });
}

static int add_download(struct selection *selection, const struct step *step, const char *url,
			struct error *err)
{
	const struct build_sandbox_spec *plan = &step->job->sandbox_spec;
	const char *flag = instruction_flag(step->instruction, "checksum");
	auto_free char *checksum = word_expand(flag ? flag : "", &step->expander, err),
		       *path = xformat("%.*s", (int)strcspn(url, "?#"), url);
	scoped(fetched) reply = { 0 };
	char name[TAR_NAME_MAX];
	pack_name_of(path, name);
	if (text_equal(strrchr(name, '.'), ".git"))
		return error_set(err, ERR_INVALID,
				 "ADD of a Git repository is not supported: RUN git clone");
	if (!checksum || fetch_open(&(struct fetch_request){ step->job->parts->policies,
							     plan->network_policy, url },
				    &reply, err) < 0)
		return -1;
	if (reply.head.status != 200)
		return error_set(err, ERR_PRECONDITION, "the server answered %d",
				 reply.head.status);
	if (add_stream(selection, step, fetched_body(&reply), name, 0600, err) < 0)
		return -1;
	const char *found = selection->picks[selection->count - 1].file->digest.hex;
	if (flag && !text_equal(text_after(checksum, "sha256:"), found))
		return error_set(err, ERR_PRECONDITION, "the download's checksum is sha256:%s",
				 found);
	return 0;
}

static int add_heredoc(struct selection *selection, const struct step *step, const json_t *heredoc,
		       struct error *err)
{
	const char *text = json_get_text(heredoc, "text");
	auto_free char *expanded = json_get_bool(heredoc, "expands")
					   ? heredoc_expand(text, &step->expander, err)
					   : xstrdup(text ? text : "");
	scoped(buffer) decoded = { 0 };
	if (!expanded)
		return -1;
	if (!text)
		base64_decode(bytes_of_text(json_get_text(heredoc, "base64")), &decoded);
	struct bytes data = text ? bytes_of_text(expanded) : buffer_bytes(&decoded);
	return add_stream(selection, step, source_of_bytes(&data), json_get_text(heredoc, "name"),
			  0644, err);
}

static int add_blob(struct selection *selection, const struct bundle *context, const char *hex,
		    struct error *err)
{
	for (size_t i = 0; context && i < context->count; i++)
		if (context->items[i].type == TAR_FILE &&
		    text_equal(context->items[i].digest.hex, hex))
			return add_pick(selection, (struct pick){ context, &context->items[i],
								  .name = (char *)hex });
	return error_set(err, ERR_NOT_FOUND, "no file in the context has the SHA-256 digest %s",
			 hex);
}

int selection_add(struct selection *selection, struct step *step, const char *word,
		  struct error *err)
{
	const struct instruction *instruction = step->instruction;
	const json_t *heredoc = text_after(word, "<<") ? json_array_get(instruction->heredocs,
									selection->heredocs_used++)
						       : NULL;
	if (heredoc)
		return add_heredoc(selection, step, heredoc, err);
	if (instruction_flag(instruction, "blob"))
		return add_blob(selection, step->job->context,
				instruction_flag(instruction, "blob"), err);
	auto_free char *path = word_expand(word, &step->expander, err);
	if (!path)
		return -1;
	if (step->source)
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

static int visit_folder(const struct selection *selection, const struct pick *pick,
			item_visitor *visit, void *context, struct error *err)
{
	const struct bundle *bundle = pick->bundle;
	auto_free char *prefix = xformat("%s%s", pick->folder, *pick->folder ? "/" : "");
	for (const struct bundle_item *item = bundle_lower_bound(bundle, prefix);
	     item && item < bundle->items + bundle->count && text_after(item->name, prefix);
	     item++) {
		const char *name = item->name + strlen(prefix);
		if (fiber_check_interrupt(err) < 0 || (*name && !is_excluded(selection, name) &&
						       visit(context, pick, item, name, err) < 0))
			return -1;
	}
	return 0;
}

int selection_visit(const struct selection *selection, item_visitor *visit, void *context,
		    struct error *err)
{
	for (size_t i = 0; i < selection->count; i++) {
		const struct pick *pick = &selection->picks[i];
		if (pick->file ? !is_excluded(selection, pick->name) &&
					 visit(context, pick, pick->file, "", err) < 0
			       : visit_folder(selection, pick, visit, context, err) < 0)
			return -1;
	}
	return 0;
}
