#include "build/copy.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "build/job_log.h"
#include "build/selection.h"
#include "wire/fields.h"

struct copy {
	struct step *step;
	struct strings words; /* the sources, and then the target */
	struct selection selection;
	struct path target;
	bool is_into_folder;
	char *owner, *mode; /* empty if not given */
	uint64_t uid, gid;

	const struct image_draft *draft; /* takes the archive; NULL if the sandbox does */
	struct file_link link;
	struct byte_sink archive;
	json_t *first_names; /* by inode, the name under which a file with hard links was sent */
};

static void copy_clear(struct copy *copy)
{
	strings_clear(&copy->words);
	selection_clear(&copy->selection);
	free(copy->owner);
	free(copy->mode);
	file_link_clear(&copy->link);
	json_decref(copy->first_names);
}

/* A process's folder in /proc belongs to its user. */
static int find_owner_in_guest(struct copy *copy, struct error *err)
{
	const struct step *step = copy->step;
	scoped(file_link) link = { 0 };
	struct file_info info = { 0 };
	if (job_open_files(step->job, &step->stage->sandbox, copy->owner, &link, err) < 0 ||
	    guest_stat(&link, "/proc/self", FOLLOW_LINK, &info, err) < 0)
		return -1;
	copy->uid = info.uid;
	copy->gid = info.gid;
	return 0;
}

static int find_owner_in_draft(struct copy *copy, struct error *err)
{
	struct imager_answer answer;
	if (copy->draft->ask(copy->draft, IMAGER_ASK_OWNER, copy->owner, &answer, err) < 0)
		return -1;
	if (!answer.is_found)
		return error_set(err, ERR_INVALID, "the image has no user '%.200s'", copy->owner);
	copy->uid = answer.uid;
	copy->gid = answer.gid;
	return 0;
}

/* Resolves --chown. As in Docker, a bare number is the group's id too. */
static int find_owner(struct copy *copy, struct error *err)
{
	if (!*copy->owner)
		return 0;
	int result = copy->draft ? find_owner_in_draft(copy, err) : find_owner_in_guest(copy, err);
	if (text_made_of(copy->owner, DIGITS, 1, SIZE_MAX))
		copy->gid = copy->uid;
	return result;
}

static int stat_type_in_draft(const struct copy *copy, const char *path, mode_t *type,
			      struct error *err)
{
	struct imager_answer answer;
	if (copy->draft->ask(copy->draft, IMAGER_ASK_TYPE, path, &answer, err) < 0)
		return -1;
	*type = answer.type & S_IFMT;
	return 0;
}

/* `type` receives the S_IFMT bits of what is at the path in the stage, or 0 if nothing is. */
static int stat_type(const struct copy *copy, const char *path, mode_t *type, struct error *err)
{
	*type = 0;
	if (copy->draft)
		return stat_type_in_draft(copy, path, type, err);
	scoped(file_link) link = { 0 };
	struct file_info info;
	if (job_open_bare_files(copy->step->job, &copy->step->stage->sandbox, &link, err) < 0)
		return -1;
	if (guest_stat(&link, path, FOLLOW_LINK, &info, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	*type = (mode_t)(info.mode & S_IFMT);
	return 0;
}

/* Shortens `length`, a prefix of the target, to the deepest folder that exists. */
static int find_existing_folder(const struct copy *copy, size_t *length, struct error *err)
{
	const char *target = copy->target.text;
	while (*length > 1) {
		mode_t type;
		if (stat_type(copy, path_of("%.*s", (int)*length, target).text, &type, err) < 0)
			return -1;
		if (S_ISDIR(type))
			return 0;
		if (type)
			return error_set(err, ERR_CONFLICT, "%.*s is not a folder",
					 (int)lesser(*length, 200), target);
		const char *slash = memrchr(target, '/', *length);
		*length = (size_t)(slash - target);
	}
	return 0;
}

static int open_archive(struct copy *copy, struct error *err)
{
	if (copy->draft) {
		copy->archive = copy->draft->sink;
		return 0;
	}
	const struct step *step = copy->step;
	if (job_open_bare_files(step->job, &step->stage->sandbox, &copy->link, err) < 0)
		return -1;
	copy->archive = file_link_data_sink(&copy->link);
	return guest_begin_unpack(&copy->link, "/", KEEP_OWNERS, err);
}

/* Begins the archive with the folders that are missing in the first `length` bytes of the target.
 */
static int begin_archive(struct copy *copy, size_t length, struct error *err)
{
	const char *target = copy->target.text;
	size_t present = length;
	if (find_existing_folder(copy, &present, err) < 0)
		return -1;
	if (open_archive(copy, err) < 0)
		return -1;
	while (present < length) {
		present += 1 + strcspn(target + present + 1, "/");
		struct tar_entry entry = {
			.type = TAR_FOLDER,
			.mode = 0755,
			.uid = copy->uid,
			.gid = copy->gid,
			.modified = { wall_ms() / 1000 },
		};
		text_print(entry.name, "%.*s", (int)present, target);
		if (tar_put(&copy->archive, &entry, NULL, err) < 0)
			return -1;
	}
	return 0;
}

static int set_entry_name(const struct copy *copy, const char *name, struct tar_entry *entry,
			  struct error *err)
{
	bool fits;
	if (copy->is_into_folder)
		fits = text_print(entry->name, "%s/%s", copy->target.text, name);
	else
		fits = text_copy(entry->name, copy->target.text);
	if (!fits)
		return error_set(err, ERR_INVALID, "a path is too long");
	return 0;
}

/* The first name of a file is sent with its contents, and each later one as a link to the first. */
static void restore_hard_link(struct copy *copy, const struct copy_source *source,
			      const struct bundle_item *item, struct tar_entry *entry)
{
	char inode[48];
	text_print(inode, "%zu %" PRIu64, (size_t)(source - copy->selection.sources), item->offset);
	const char *first = json_get_text(copy->first_names, inode);
	if (!first) {
		json_object_set_new(copy->first_names, inode, json_string(entry->name));
		return;
	}
	text_copy(entry->link, first);
	entry->type = TAR_HARD_LINK;
	entry->size = 0;
}

static int send_item(void *context, const struct copy_source *source,
		     const struct bundle_item *item, const char *name, struct error *err)
{
	struct copy *copy = context;
	bool keeps_owner = source->keeps_owners && !*copy->owner;
	struct tar_entry entry = {
		.type = item->type,
		.mode = *copy->mode ? strtoul(copy->mode, NULL, 8) : item->mode,
		.uid = keeps_owner ? item->uid : copy->uid,
		.gid = keeps_owner ? item->gid : copy->gid,
		.size = item->size,
		.major = item->major,
		.minor = item->minor,
		.modified = item->modified,
		.attributes = item->attributes,
	};
	if (set_entry_name(copy, name, &entry, err) < 0)
		return -1;
	/* As under Docker, an image cannot replace these three files. */
	if (tar_name_tidy(entry.name) &&
	    text_among(entry.name, STRINGS("etc/hostname", "etc/hosts", "etc/resolv.conf")))
		return 0;
	text_copy(entry.link, item->link);
	if (item->has_hard_links)
		restore_hard_link(copy, source, item, &entry);

	scoped(item_reader) reader = item_reader_of(source->bundle, item);
	struct byte_source contents = item_source(&reader);
	return tar_put(&copy->archive, &entry, &contents, err);
}

static int select_sources(struct copy *copy, struct error *err)
{
	for (size_t i = 0; i + 1 < copy->words.count; i++)
		if (selection_add(&copy->selection, copy->step, copy->words.items[i], err) < 0)
			return -1;
	return 0;
}

/* The target is a folder, unless a single file is copied to a path at which there is none. */
static int decide_target_kind(struct copy *copy, struct error *err)
{
	const struct selection *selection = &copy->selection;
	bool is_one_file = selection->count == 1 && selection->sources[0].file;
	if (copy->is_into_folder || !is_one_file) {
		copy->is_into_folder = true;
		return 0;
	}
	mode_t type;
	if (stat_type(copy, copy->target.text, &type, err) < 0)
		return -1;
	copy->is_into_folder = S_ISDIR(type);
	return 0;
}

static size_t target_folder_length(const struct copy *copy)
{
	const char *target = copy->target.text;
	if (copy->is_into_folder)
		return strlen(target);
	return (size_t)(strrchr(target, '/') - target);
}

static int send_all(void *context, const struct image_draft *draft, struct error *err)
{
	struct copy *copy = context;
	copy->draft = draft;
	/* Another stage's files are fetched only here, once the cache has missed. */
	if (copy->step->from_stage && select_sources(copy, err) < 0)
		return -1;
	if (find_owner(copy, err) < 0)
		return -1;
	if (!copy->selection.count && copy->words.count) {
		job_log_line(copy->step->job, "nothing matches");
		return 0;
	}
	if (decide_target_kind(copy, err) < 0 ||
	    begin_archive(copy, target_folder_length(copy), err) < 0 ||
	    selection_visit(&copy->selection, send_item, copy, err) < 0)
		return -1;
	return draft ? 0 : guest_end_unpack(&copy->link, err);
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

static char *expand_flag(const struct step *step, const char *name, struct error *err)
{
	const char *value = instruction_flag(step->instruction, name);
	return word_expand(value ? value : "", &step->expander, err);
}

static void split_arguments(const struct step *step, struct strings *words)
{
	const json_t *list = step->instruction->list;
	if (!list)
		words_split(step->instruction->rest, step->expander.escape, words);
	for (size_t i = 0; i < json_array_size(list); i++)
		strings_add(words, "%s", json_string_value(json_array_get(list, i)));
}

static int read_exclusions(const struct step *step, struct strings *excluded, struct error *err)
{
	const json_t *patterns = json_object_get(step->instruction->flags, "exclude");
	for (size_t i = 0; i < json_array_size(patterns); i++) {
		const char *written = json_string_value(json_array_get(patterns, i));
		auto_free char *pattern = word_expand(written, &step->expander, err);
		if (!pattern)
			return -1;
		strings_add(excluded, "%s", pattern);
	}
	return 0;
}

static bool names_a_folder(const char *path)
{
	const char *slash = strrchr(path, '/');
	return text_among(slash ? slash + 1 : path, STRINGS("", ".", ".."));
}

static int read_arguments(struct copy *copy, struct error *err)
{
	const struct step *step = copy->step;
	split_arguments(step, &copy->words);
	if (copy->words.count < 2)
		return error_set(err, ERR_INVALID, "it needs a source and a target");
	if (read_exclusions(step, &copy->selection.excluded, err) < 0)
		return -1;

	const char *last_word = copy->words.items[copy->words.count - 1];
	auto_free char *target = word_expand(last_word, &step->expander, err);
	copy->owner = expand_flag(step, "chown", err);
	copy->mode = expand_flag(step, "chmod", err);
	if (!target || !copy->owner || !copy->mode)
		return -1;
	if (step_path(step, target, &copy->target, err) < 0)
		return -1;
	copy->is_into_folder = names_a_folder(target);
	if (!text_made_of(copy->mode, "01234567", 0, 5))
		return error_set(err, ERR_INVALID, "--chmod is supported only with an octal mode");
	return 0;
}

/* What stands for the sources in the cache key. Another stage has an identity of its own, so its
 * files need not be read; any other sources are hashed. */
static json_t *identify_sources(struct copy *copy, struct error *err)
{
	const struct step *step = copy->step;
	const struct instruction *instruction = step->instruction;
	if (step->from_stage)
		return json_pack("[o s O O O]", image_state_identity(&step->from_stage->state),
				 instruction->rest, instruction->flags, instruction->heredocs,
				 step->expander.variables);

	owned(digester) sum = digester_new();
	if (select_sources(copy, err) < 0 ||
	    selection_visit(&copy->selection, hash_item, sum, err) < 0)
		return NULL;
	return json_string(digester_result(sum).hex);
}

int step_copy(struct step *step, struct error *err)
{
	scoped(copy) copy = { step, .first_names = json_object() };
	if (read_arguments(&copy, err) < 0)
		return -1;
	json_t *sources = identify_sources(&copy, err);
	if (!sources)
		return -1;
	json_t *inputs = json_pack("[o i o b o s]", sources, (int)copy.selection.count,
				   json_text(copy.target.text), copy.is_into_folder,
				   json_text(copy.owner), copy.mode);
	return step_copy_files(step, inputs, send_all, &copy, err);
}

int step_make_folder(struct step *step, const struct path *path, const char *owner,
		     struct error *err)
{
	scoped(copy) copy = { step, .target = *path, .owner = xstrdup(owner ? owner : "") };
	return send_all(&copy, NULL, err);
}

int step_workdir(struct step *step, struct error *err)
{
	json_t *config = step->stage->state.config;
	const char *user = json_get_text(config, "user");
	scoped(copy) copy = { step, .owner = xstrdup(user ? user : "") };
	auto_free char *path = word_expand(step->instruction->rest, &step->expander, err);
	if (!path || step_path(step, path, &copy.target, err) < 0)
		return -1;
	json_object_set_new(config, "workdir", json_text(copy.target.text));
	json_t *inputs = json_pack("[O s]", json_object_get(config, "workdir"), copy.owner);
	return step_copy_files(step, inputs, send_all, &copy, err);
}
