/* COPY, ADD and WORKDIR. Each becomes one archive for the agent to unpack, so the image needs no
 * program of its own. */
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

	struct file_link link;
	json_t *first_names; /* of files that have been sent, for hard links to them */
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

/* A process's folder in /proc is its user's. A bare number is also the group's, as in Docker. */
static int find_owner(struct copy *copy, struct error *err)
{
	const struct build_sandbox *sandbox = &copy->step->stage->sandbox;
	scoped(file_link) link = { 0 };
	struct file_info info = { 0 };
	if (*copy->owner &&
	    (job_open_files(copy->step->job, sandbox, copy->owner, &link, err) < 0 ||
	     guest_stat(&link, "/proc/self", FOLLOW_LINK, &info, err) < 0))
		return -1;
	copy->uid = info.uid;
	copy->gid = text_made_of(copy->owner, DIGITS, 1, SIZE_MAX) ? info.uid : info.gid;
	return 0;
}

/* The mode of what is there, 0 for nothing, or -1. */
static int look_at(const struct copy *copy, const char *path, struct error *err)
{
	scoped(file_link) link = { 0 };
	struct file_info info;
	if (job_open_bare_files(copy->step->job, &copy->step->stage->sandbox, &link, err) < 0)
		return -1;
	if (guest_stat(&link, path, FOLLOW_LINK, &info, err) == 0)
		return (int)(info.mode & S_IFMT);
	return err->kind == ERR_NOT_FOUND ? 0 : -1;
}

/* Begins the archive with those folders on the way to the first `length` bytes of the target that
 * are missing. */
static int begin_archive(struct copy *copy, size_t length, struct error *err)
{
	const char *target = copy->target.text;
	size_t present = length;
	int found = 0;
	while (present > 1 &&
	       !(found = look_at(copy, path_of("%.*s", (int)present, target).text, err)))
		present = (size_t)((const char *)memrchr(target, '/', present) - target);
	if (found > 0 && !S_ISDIR(found))
		return error_set(err, ERR_CONFLICT, "%.*s is not a folder",
				 (int)lesser(present, 200), target);
	if (found < 0 ||
	    job_open_bare_files(copy->step->job, &copy->step->stage->sandbox, &copy->link, err) <
		    0 ||
	    guest_begin_unpack(&copy->link, "/", KEEP_OWNERS, err) < 0)
		return -1;
	struct byte_sink sink = file_link_data_sink(&copy->link);
	while (present < length) {
		present += 1 + strcspn(target + present + 1, "/");
		struct tar_entry entry = { TAR_FOLDER, .mode = 0755, .uid = copy->uid,
					   .gid = copy->gid, .modified = { wall_ms() / 1000 } };
		text_print(entry.name, "%.*s", (int)present, target);
		if (tar_put(&sink, &entry, NULL, err) < 0)
			return -1;
	}
	return 0;
}

static int send_item(void *context, const struct pick *pick, const struct bundle_item *item,
		     const char *name, struct error *err)
{
	struct copy *copy = context;
	bool keeps_owner = pick->keeps_owners && !*copy->owner;
	struct tar_entry entry = { item->type,
				   .mode = *copy->mode ? strtoul(copy->mode, NULL, 8) : item->mode,
				   .uid = keeps_owner ? item->uid : copy->uid,
				   .gid = keeps_owner ? item->gid : copy->gid,
				   .size = item->size,
				   .major = item->major,
				   .minor = item->minor,
				   .modified = item->modified,
				   .attributes = item->attributes };
	if (!text_print(entry.name, "%s%s%s", copy->target.text, copy->is_into_folder ? "/" : "",
			!copy->is_into_folder ? ""
			: pick->file          ? pick->name
					      : name))
		return error_set(err, ERR_INVALID, "a path is too long");
	/* As under Docker, these are not the image's to decide. */
	if (tar_name_tidy(entry.name) &&
	    text_among(entry.name, STRINGS("etc/hostname", "etc/hosts", "etc/resolv.conf")))
		return 0;
	char inode[48];
	text_print(inode, "%zu %" PRIu64, (size_t)(pick - copy->selection.picks), item->offset);
	const char *first = item->has_hard_links ? json_get_text(copy->first_names, inode) : NULL;
	text_copy(entry.link, first ? first : item->link);
	if (first) {
		entry.type = TAR_HARD_LINK;
		entry.size = 0;
	} else if (item->has_hard_links) {
		json_object_set_new(copy->first_names, inode, json_string(entry.name));
	}
	scoped(item_reader) reader = item_reader_of(pick->bundle, item);
	struct byte_source contents = item_source(&reader);
	struct byte_sink sink = file_link_data_sink(&copy->link);
	return tar_put(&sink, &entry, &contents, err);
}

static int select_sources(struct copy *copy, struct error *err)
{
	for (size_t i = 0; i + 1 < copy->words.count; i++)
		if (selection_add(&copy->selection, copy->step, copy->words.items[i], err) < 0)
			return -1;
	return 0;
}

static int send_all(void *context, struct error *err)
{
	struct copy *copy = context;
	const struct selection *selection = &copy->selection;
	if ((copy->step->source && select_sources(copy, err) < 0) || find_owner(copy, err) < 0)
		return -1;
	if (!selection->count && copy->words.count) {
		job_log_line(copy->step->job, "nothing matches");
		return 0;
	}
	bool is_one_file = !copy->is_into_folder && selection->count == 1 && selection->picks->file;
	int there = is_one_file ? look_at(copy, copy->target.text, err) : 0;
	copy->is_into_folder = !is_one_file || (there > 0 && S_ISDIR(there));
	const char *end = copy->is_into_folder ? strchr(copy->target.text, 0)
					       : strrchr(copy->target.text, '/');
	if (there < 0 || begin_archive(copy, (size_t)(end - copy->target.text), err) < 0 ||
	    selection_visit(selection, send_item, copy, err) < 0)
		return -1;
	return guest_end_unpack(&copy->link, err);
}

/* Times do not count, so that a fresh checkout finds its steps cached. */
static int hash_item(void *sum, const struct pick *pick, const struct bundle_item *item,
		     const char *name, struct error *err)
{
	scoped(buffer) all = { 0 };
	field_put_texts(&all, 0,
			&(struct strings){ (char **)STRINGS(pick->file ? pick->name : name,
							    item->link, item->digest.hex),
					   3 });
	const uint64_t numbers[] = { !pick->file,
				     item->type,
				     item->mode,
				     item->major,
				     item->minor,
				     pick->keeps_owners ? item->uid : 0,
				     pick->keeps_owners ? item->gid : 0 };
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

static int read_arguments(struct copy *copy, struct error *err)
{
	const struct step *step = copy->step;
	const json_t *list = step->instruction->list,
		     *excluded = json_object_get(step->instruction->flags, "exclude");
	words_split(list ? "" : step->instruction->rest, step->expander.escape, &copy->words);
	for (size_t i = 0; i < json_array_size(list); i++)
		strings_add(&copy->words, "%s", json_string_value(json_array_get(list, i)));
	if (copy->words.count < 2)
		return error_set(err, ERR_INVALID, "it needs a source and a target");
	for (size_t i = 0; i < json_array_size(excluded); i++) {
		auto_free char *pattern = word_expand(
			json_string_value(json_array_get(excluded, i)), &step->expander, err);
		if (!pattern)
			return -1;
		strings_add(&copy->selection.excluded, "%s", pattern);
	}
	auto_free char *target =
		word_expand(copy->words.items[copy->words.count - 1], &step->expander, err);
	copy->owner = expand_flag(step, "chown", err);
	copy->mode = expand_flag(step, "chmod", err);
	if (!target || !copy->owner || !copy->mode ||
	    step_path(step, target, &copy->target, err) < 0)
		return -1;
	const char *last = strrchr(target, '/') ? strrchr(target, '/') + 1 : target;
	copy->is_into_folder = text_among(last, STRINGS("", ".", ".."));
	if (!text_made_of(copy->mode, "01234567", 0, 5))
		return error_set(err, ERR_INVALID, "--chmod is supported only with an octal mode");
	return 0;
}

int step_copy(struct step *step, struct error *err)
{
	scoped(copy) copy = { step, .first_names = json_object() };
	owned(digester) sum = digester_new();
	if (read_arguments(&copy, err) < 0 ||
	    (!step->source && (select_sources(&copy, err) < 0 ||
			       selection_visit(&copy.selection, hash_item, sum, err) < 0)))
		return -1;
	/* Another stage's files are known by what they are, and need not be looked at. */
	json_t *origin =
		step->source ? json_pack("[o s O O O]", image_state_identity(&step->source->state),
					 step->instruction->rest, step->instruction->flags,
					 step->instruction->heredocs, step->expander.variables)
			     : json_string(digester_result(sum).hex);
	json_t *inputs = json_pack("[o i o b o s]", origin, (int)copy.selection.count,
				   json_text(copy.target.text), copy.is_into_folder,
				   json_text(copy.owner), copy.mode);
	return step_change_files(step, inputs, send_all, &copy, err);
}

int step_make_folder(struct step *step, const struct path *path, const char *owner,
		     struct error *err)
{
	scoped(copy) copy = { step, .target = *path, .owner = xstrdup(owner ? owner : "") };
	return send_all(&copy, err);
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
	return step_change_files(step,
				 json_pack("[O s]", json_object_get(config, "workdir"), copy.owner),
				 send_all, &copy, err);
}
