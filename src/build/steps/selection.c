#include "build/steps/selection.h"

#include "archive/decompress.h"
#include "archive/pack.h"
#include "base/alloc.h"
#include "base/glob.h"
#include "build/sources/boot_files.h"
#include "control/egress/fetch.h"

#define WILDCARDS "*?["
#define BUNDLES_MAX 256
#define SOURCES_MAX 100000

void selection_clear(struct selection *selection)
{
	for (size_t i = 0; i < selection->count; i++) {
		free(selection->sources[i].folder);
		free(selection->sources[i].name);
		free(selection->sources[i].subfolder);
		git_source_free(selection->sources[i].repository);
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
	return !name[0] || bundle_has_items_below(bundle, name);
}

static int add_path(struct selection *selection, const struct build_step *step,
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

	if (selection->unpacks_files && is_archive(bundle, item)) {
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
static struct bundle *fetch_part(struct selection *selection, const struct build_step *step,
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
	char normal[TAR_NAME_MAX];
	if (bundle_resolve(NULL, path, normal) && !*normal)
		boot_files_remove(bundle);
	return bundle;
}

static int fetch_path(struct selection *selection, const struct build_step *step, const char *path,
		      struct error *err)
{
	char name[TAR_NAME_MAX];
	pack_name_of(path, name);
	const struct bundle *bundle = fetch_part(selection, step, path, err);
	if (!bundle)
		return -1;
	return add_path(selection, step, bundle, name, err);
}

/* Counts the names before "/./", at which the parents that COPY --parents keeps begin. */
static size_t count_dropped_parents(const char *pattern)
{
	const char *pivot = strstr(pattern, "/./");
	auto_free char *before = xformat("%.*s", pivot ? (int)(pivot - pattern) : 0, pattern);
	char normal[TAR_NAME_MAX];
	bundle_resolve(NULL, before, normal);
	size_t count = *normal != 0;
	for (const char *at = normal; *at; at++)
		count += *at == '/';
	return count;
}

/* For COPY --parents, notes that the latest source was found at `path`. */
static void keep_parents(struct selection *selection, const char *path)
{
	if (!selection->keeps_parents)
		return;
	struct copy_source *source = &selection->sources[selection->count - 1];
	char normal[TAR_NAME_MAX];
	bundle_resolve(NULL, path, normal);
	const char *kept = normal;
	for (size_t i = 0; i < selection->dropped_parents && *kept; i++) {
		kept += strcspn(kept, "/");
		kept += strspn(kept, "/");
	}
	const char *end = source->file ? strrchr(kept, '/') : kept + strlen(kept);
	source->subfolder = xformat("%.*s", end ? (int)(end - kept) : 0, kept);
}

static int add_match(struct selection *selection, const struct build_step *step,
		     const struct bundle *bundle, const char *folder_in_stage, const char *name,
		     struct error *err)
{
	struct path whole = path_of("%s/%s", folder_in_stage ? folder_in_stage : "", name);
	/* A link may lead out of the fetched folder, so its target is fetched by itself. */
	const struct bundle_item *item = folder_in_stage ? bundle_find(bundle, name) : NULL;
	bool is_fetched = item && item->type == TAR_SYMLINK &&
			  fetch_path(selection, step, whole.text, err) == 0;
	if (!is_fetched && add_path(selection, step, bundle, name, err) < 0)
		return -1;
	keep_parents(selection, whole.text);
	return 0;
}

/* Adds what `path` names, or what it matches if it is a pattern. `folder_in_stage` is where the
 * bundle was fetched from, or NULL for the context. */
static int add_matches(struct selection *selection, const struct build_step *step,
		       const struct bundle *bundle, const char *folder_in_stage, const char *path,
		       struct error *err)
{
	char pattern[TAR_NAME_MAX];
	if (!bundle_resolve(NULL, path, pattern) || !strpbrk(pattern, WILDCARDS) ||
	    bundle_find(bundle, pattern))
		return add_match(selection, step, bundle, folder_in_stage, path, err);
	for (size_t i = 0; i < bundle->count; i++) {
		const struct bundle_item *item = &bundle->items[i];
		if (selection->count > SOURCES_MAX)
			return error_set(err, ERR_TOO_LARGE, "it has over %d sources", SOURCES_MAX);
		if (fiber_check_interrupt(err) < 0)
			return -1;
		if (glob_matches(pattern, item->name) &&
		    add_match(selection, step, bundle, folder_in_stage, item->name, err) < 0)
			return -1;
	}
	return 0;
}

static int add_from_stage(struct selection *selection, struct build_step *step, const char *path,
			  struct error *err)
{
	size_t fixed = strcspn(path, WILDCARDS);
	if (!path[fixed]) {
		auto_free char *absolute = xformat("/%s", path);
		if (fetch_path(selection, step, absolute, err) < 0)
			return -1;
		keep_parents(selection, absolute);
		return 0;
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

static int add_stream(struct selection *selection, const struct build_step *step,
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

static int add_download(struct selection *selection, const struct build_step *step, const char *url,
			struct error *err)
{
	const char *flag = instruction_flag(step->instruction, "checksum");
	auto_free char *checksum = word_expand(flag ? flag : "", &step->expander, err);
	auto_free char *path = xformat("%.*s", (int)strcspn(url, "?#"), url);
	char name[TAR_NAME_MAX];
	pack_name_of(path, name);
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

	struct copy_source download = selection->sources[selection->count - 1];
	const char *found = download.file->digest.hex;
	if (flag && !text_equal(text_after(checksum, "sha256:"), found))
		return error_set(err, ERR_PRECONDITION, "the download's checksum is sha256:%s",
				 found);
	if (!selection->unpacks_downloads || !is_archive(download.bundle, download.file))
		return 0;
	free(download.name);
	selection->count--;
	return add_archive(selection, download.bundle, download.file, err);
}

static int add_repository(struct selection *selection, const struct build_step *step,
			  const char *url, struct error *err)
{
	owned(git_source) source = xzalloc(sizeof(*source));
	source->job = step->job;
	if (git_url_parse(url, &source->url, err) < 0 ||
	    step_read_switch(step, "keep-git-dir", &source->url.keeps_git_folder, err) < 0)
		return -1;
	const char *checksum = instruction_flag(step->instruction, "checksum");
	if (checksum) {
		free(source->url.checksum);
		source->url.checksum = word_expand(checksum, &step->expander, err);
	}
	if (!source->url.checksum || git_source_resolve(source, err) < 0)
		return -1;
	add_source(selection, (struct copy_source){ .repository = take(source) });
	return 0;
}

static int fetch_repository(struct selection *selection, struct copy_source *source,
			    struct error *err)
{
	struct bundle *bundle = bundle_new(source->repository->job->parts->node, err);
	if (!adopt_bundle(selection, bundle, err) ||
	    git_source_fetch(source->repository, bundle, err) < 0)
		return -1;
	const char *wanted = source->repository->url.folder;
	char folder[TAR_NAME_MAX];
	if (!bundle_resolve(bundle, wanted, folder) || !is_folder(bundle, folder))
		return error_set(err, ERR_NOT_FOUND, "the repository has no folder %.200s", wanted);
	source->bundle = bundle;
	source->folder = xstrdup(folder);
	return 0;
}

int selection_fetch(struct selection *selection, struct error *err)
{
	for (size_t i = 0; i < selection->count; i++) {
		struct copy_source *source = &selection->sources[i];
		if (source->repository && fetch_repository(selection, source, err) < 0)
			return -1;
	}
	return 0;
}

static int read_heredoc(const struct build_step *step, const json_t *heredoc,
			struct buffer *contents, struct error *err)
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

static int add_heredoc(struct selection *selection, const struct build_step *step,
		       const json_t *heredoc, struct error *err)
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

static const struct bundle *context_for(const struct build_step *step, const char *path,
					struct error *err)
{
	const struct bundle *context = step->instruction->context ?: step->job->context;
	if (!context)
		error_set(err, ERR_INVALID, "the build has no context to copy %.200s from", path);
	return context;
}

int selection_add_of_context(struct selection *selection, const struct build_step *step,
			     const char *path, struct error *err)
{
	const struct bundle *context = context_for(step, path, err);
	if (!context)
		return -1;
	return add_path(selection, step, context, path, err);
}

int selection_add_of_stage(struct selection *selection, struct build_job *job, struct stage *stage,
			   const char *path, struct error *err)
{
	char normal[TAR_NAME_MAX];
	if (!bundle_resolve(NULL, path, normal))
		return error_set(err, ERR_INVALID, "a path is too long");
	const struct build_step step = { job, .from_stage = stage };
	return fetch_path(selection, &step, path_of("/%s", normal).text, err);
}

int selection_add(struct selection *selection, struct build_step *step, const char *word,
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
	selection->dropped_parents = count_dropped_parents(path);
	if (step->from_stage)
		return add_from_stage(selection, step, path, err);
	bool is_add = instruction->keyword == KEYWORD_ADD;
	if (is_add && git_url_is_one(path))
		return add_repository(selection, step, path, err);
	if (strstr(path, "://")) {
		if (!is_add)
			return error_set(err, ERR_INVALID, "only ADD takes a URL");
		return add_download(selection, step, path, err);
	}
	const struct bundle *context = context_for(step, path, err);
	if (!context)
		return -1;
	return add_matches(selection, step, context, NULL, path, err);
}
