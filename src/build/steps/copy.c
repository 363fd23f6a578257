#include "build/steps/copy.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "build/job_log.h"
#include "build/steps/copy_archive.h"
#include "build/syntax/file_mode.h"

struct copy {
	struct build_step *step;
	struct strings words; /* the sources, and then the target */
	struct selection selection;
	struct path target;
	bool is_into_folder;
	char *owner, *mode; /* empty if not given */
	uint64_t uid, gid;

	const struct image_draft *draft; /* takes the archive; NULL if the sandbox does */
	struct file_link link;
	struct byte_sink archive;
};

static void copy_clear(struct copy *copy)
{
	strings_clear(&copy->words);
	selection_clear(&copy->selection);
	free(copy->owner);
	free(copy->mode);
	file_link_clear(&copy->link);
}

/* A process's folder in /proc belongs to its user. */
static int find_owner_in_guest(struct copy *copy, struct error *err)
{
	const struct build_step *step = copy->step;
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

/* Shortens `length`, a prefix of the path, to the deepest folder that exists or is `known`. */
static int find_existing_folder(const struct copy *copy, const json_t *known, const char *path,
				size_t *length, struct error *err)
{
	while (*length > 1) {
		struct path folder = path_of("%.*s", (int)*length, path);
		if (json_object_get(known, folder.text))
			return 0;
		mode_t type;
		if (stat_type(copy, folder.text, &type, err) < 0)
			return -1;
		if (S_ISDIR(type))
			return 0;
		if (type)
			return error_set(err, ERR_CONFLICT, "%.200s is not a folder", folder.text);
		const char *slash = memrchr(path, '/', *length);
		*length = (size_t)(slash - path);
	}
	return 0;
}

/* Notes whether each folder in the first `length` bytes of the path is missing, parents first. */
static int survey_folders(const struct copy *copy, json_t *is_missing, const char *path,
			  size_t length, struct error *err)
{
	size_t present = length;
	if (find_existing_folder(copy, is_missing, path, &present, err) < 0)
		return -1;
	struct path deepest = path_of("%.*s", (int)present, path);
	if (!json_object_get(is_missing, deepest.text))
		json_object_set_new_nocheck(is_missing, deepest.text, json_false());
	while (present < length) {
		present += 1 + strcspn(path + present + 1, "/");
		json_object_set_new_nocheck(is_missing, path_of("%.*s", (int)present, path).text,
					    json_true());
	}
	return 0;
}

static int survey_subfolders(const struct copy *copy, json_t *is_missing, struct error *err)
{
	const char *target = text_equal(copy->target.text, "/") ? "" : copy->target.text;
	for (size_t i = 0; i < copy->selection.count; i++) {
		const char *subfolder = copy->selection.sources[i].subfolder;
		if (!subfolder || !*subfolder)
			continue;
		auto_free char *path = xformat("%s/%s", target, subfolder);
		if (strlen(path) >= TAR_NAME_MAX)
			return error_set(err, ERR_INVALID, "a path is too long");
		if (survey_folders(copy, is_missing, path, strlen(path), err) < 0)
			return -1;
	}
	return 0;
}

static int open_archive(struct copy *copy, struct error *err)
{
	if (copy->draft) {
		copy->archive = copy->draft->sink;
		return 0;
	}
	const struct build_step *step = copy->step;
	if (job_open_bare_files(step->job, &step->stage->sandbox, &copy->link, err) < 0)
		return -1;
	copy->archive = file_link_data_sink(&copy->link);
	return guest_begin_unpack(&copy->link, "/", KEEP_OWNERS, err);
}

/* Begins the archive with the folders that are missing: those in the first `length` bytes of the
 * target, and the sources' parents below it. */
static int begin_archive(struct copy *copy, size_t length, struct error *err)
{
	json_auto_t *folders = json_object();
	if (survey_folders(copy, folders, copy->target.text, length, err) < 0 ||
	    survey_subfolders(copy, folders, err) < 0 || open_archive(copy, err) < 0)
		return -1;
	const char *folder;
	json_t *is_missing;
	json_object_foreach(folders, folder, is_missing) {
		if (!json_is_true(is_missing))
			continue;
		struct tar_entry entry = {
			.type = TAR_FOLDER,
			.mode = 0755,
			.uid = copy->uid,
			.gid = copy->gid,
			.modified = { wall_ms() / 1000 },
		};
		text_copy(entry.name, folder);
		if (tar_put(&copy->archive, &entry, NULL, err) < 0)
			return -1;
	}
	return 0;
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
	/* The files of another stage or a repository are fetched only here, once the cache has
	 * missed. */
	if (copy->step->from_stage && select_sources(copy, err) < 0)
		return -1;
	if (selection_fetch(&copy->selection, err) < 0 || find_owner(copy, err) < 0)
		return -1;
	if (!copy->selection.count && copy->words.count) {
		job_log_line(copy->step->job, "nothing matches");
		return 0;
	}
	if (decide_target_kind(copy, err) < 0 ||
	    begin_archive(copy, target_folder_length(copy), err) < 0)
		return -1;
	const struct copy_layout layout = {
		.target = copy->target.text,
		.is_into_folder = copy->is_into_folder,
		.mode = copy->mode && *copy->mode ? copy->mode : NULL,
		.has_owner = *copy->owner,
		.uid = copy->uid,
		.gid = copy->gid,
	};
	if (copy_archive_put(&copy->selection, &layout, &copy->archive, err) < 0)
		return -1;
	return draft ? 0 : guest_end_unpack(&copy->link, err);
}

static char *expand_flag(const struct build_step *step, const char *name, struct error *err)
{
	const char *value = instruction_flag(step->instruction, name);
	return word_expand(value ? value : "", &step->expander, err);
}

static void split_arguments(const struct build_step *step, struct strings *words)
{
	const json_t *list = step->instruction->list;
	if (!list)
		words_split(step->instruction->rest, step->expander.escape, words);
	for (size_t i = 0; i < json_array_size(list); i++)
		strings_add(words, "%s", json_string_value(json_array_get(list, i)));
}

static int read_exclusions(const struct build_step *step, struct strings *excluded,
			   struct error *err)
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

static int read_switches(const struct build_step *step, struct selection *selection,
			 struct error *err)
{
	selection->unpacks_files = step->instruction->keyword == KEYWORD_ADD;
	if (step_read_switch(step, "unpack", &selection->unpacks_files, err) < 0 ||
	    step_read_switch(step, "unpack", &selection->unpacks_downloads, err) < 0)
		return -1;
	return step_read_switch(step, "parents", &selection->keeps_parents, err);
}

static bool names_a_folder(const char *path)
{
	const char *slash = strrchr(path, '/');
	return text_among(slash ? slash + 1 : path, STRINGS("", ".", ".."));
}

static int read_arguments(struct copy *copy, struct error *err)
{
	const struct build_step *step = copy->step;
	split_arguments(step, &copy->words);
	if (copy->words.count < 2)
		return error_set(err, ERR_INVALID, "it needs a source and a target");
	if (read_exclusions(step, &copy->selection.excluded, err) < 0 ||
	    read_switches(step, &copy->selection, err) < 0)
		return -1;

	const char *last_word = copy->words.items[copy->words.count - 1];
	auto_free char *target = word_expand(last_word, &step->expander, err);
	copy->owner = expand_flag(step, "chown", err);
	copy->mode = expand_flag(step, "chmod", err);
	if (!target || !copy->owner || !copy->mode)
		return -1;
	if (step_path(step, target, &copy->target, err) < 0)
		return -1;
	copy->is_into_folder = names_a_folder(target) || copy->selection.keeps_parents;
	if (*copy->mode && !file_mode_apply(copy->mode, false, &(uint64_t){ 0 }))
		return error_set(err, ERR_INVALID, "--chmod needs a mode such as 755 or u+x");
	return 0;
}

/* What stands for the sources in the cache key. Another stage has an identity of its own, so its
 * files need not be read; any other sources are hashed. */
static json_t *identify_sources(struct copy *copy, struct error *err)
{
	const struct build_step *step = copy->step;
	const struct instruction *instruction = step->instruction;
	if (step->from_stage)
		return json_pack("[o s O O O]", image_state_identity(&step->from_stage->state),
				 instruction->rest, instruction->flags, instruction->heredocs,
				 step->expander.variables);

	struct digest digest;
	if (select_sources(copy, err) < 0 ||
	    copy_archive_digest(&copy->selection, &digest, err) < 0)
		return NULL;
	return json_string(digest.hex);
}

int step_copy(struct build_step *step, struct error *err)
{
	scoped(copy) copy = { step };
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

int step_workdir(struct build_step *step, struct error *err)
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
