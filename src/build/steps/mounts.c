#include "build/steps/mounts.h"

#include <strings.h>

#include "base/alloc.h"
#include "build/job_log.h"
#include "build/steps/copy_archive.h"

struct mount {
	struct mount_spec spec;
	size_t number;              /* among the step's flags */
	struct path target;         /* absolute; empty if nothing is mounted */
	struct stage *from;         /* may be NULL */
	struct selection selection; /* of the context, for a bind without `from` */
	char name[DIGEST_SIZE];     /* of its source in the scratch folder */
	size_t existing_length;     /* see guest_mount */
};

void mounts_clear(struct mounts *mounts)
{
	cache_mounts_clear(&mounts->caches);
	for (size_t i = 0; i < mounts->count; i++) {
		mount_spec_clear(&mounts->items[i].spec);
		selection_clear(&mounts->items[i].selection);
	}
	free(mounts->items);
}

static int read_target(struct mount *mount, const struct build_step *step, struct error *err)
{
	if (!mount->spec.target || mount->spec.type == MOUNT_SSH)
		return 0;
	if (step_path(step, mount->spec.target, &mount->target, err) < 0)
		return -1;
	if (text_equal(mount->target.text, "/"))
		return error_set(err, ERR_INVALID, "a mount's target cannot be /");
	return 0;
}

/* The step depends on the files that it binds, but not on what a cache or a secret holds. */
static json_t *identify_files(struct mount *mount, const struct build_step *step, struct error *err)
{
	if (mount->from)
		return image_state_identity(&mount->from->state);
	if (mount->spec.type != MOUNT_BIND)
		return json_null();
	struct digest digest;
	if (selection_add_of_context(&mount->selection, step, mount->spec.source, err) < 0 ||
	    copy_archive_digest(&mount->selection, &digest, err) < 0)
		return NULL;
	return json_string(digest.hex);
}

static int read_mount(struct mount *mount, const struct build_step *step, const char *flag,
		      json_t *inputs, struct error *err)
{
	if (mount_spec_read(flag, &step->expander, &mount->spec, err) < 0 ||
	    read_target(mount, step, err) < 0)
		return -1;
	mount->from = step->mounted_stages[mount->number];
	text_print(mount->name, "%zu", mount->number);
	json_t *files = identify_files(mount, step, err);
	if (!files)
		return -1;
	return json_array_append_new(inputs, json_pack("[O o]", mount->spec.options, files));
}

static int by_target(const void *a, const void *b)
{
	const struct mount *one = a, *other = b;
	int order = strcmp(one->target.text, other->target.text);
	if (order)
		return order;
	return one->number < other->number ? -1 : 1;
}

int mounts_read(struct mounts *mounts, struct build_step *step, json_t *inputs, struct error *err)
{
	const json_t *flags = json_object_get(step->instruction->flags, "mount");
	mounts->step = step;
	mounts->count = json_array_size(flags);
	if (!mounts->count)
		return 0;
	mounts->items = xzalloc(mounts->count * sizeof(*mounts->items));
	for (size_t i = 0; i < mounts->count; i++) {
		const char *flag = json_string_value(json_array_get(flags, i));
		mounts->items[i].number = i;
		if (read_mount(&mounts->items[i], step, flag, inputs, err) < 0)
			return -1;
	}
	/* A mount inside another comes after it, in whichever order they were written. */
	qsort(mounts->items, mounts->count, sizeof(*mounts->items), by_target);
	return 0;
}

static struct scratch scratch_of(const struct mounts *mounts)
{
	return (struct scratch){ mounts->step->job, &mounts->step->stage->sandbox };
}

/* The value of the last NAME=VALUE whose name is `id` in any case, or NULL. */
static const char *find_placeholder(const struct strings *placeholders, const char *id)
{
	size_t length = strlen(id);
	for (size_t i = placeholders->count; i-- > 0;) {
		const char *pair = placeholders->items[i];
		if (strncasecmp(pair, id, length) == 0 && pair[length] == '=')
			return pair + length + 1;
	}
	return NULL;
}

/* A secret mount holds the secret's placeholder, as the variable of the same name does. */
static int prepare_secret(struct mount *mount, const struct scratch *scratch, struct strings *env,
			  struct error *err)
{
	const struct mount_spec *spec = &mount->spec;
	const struct build_sandbox *sandbox = scratch->sandbox;
	scoped(strings) placeholders = { 0 };
	if (egress_contexts_add_placeholders(sandbox->spec->all->egress, sandbox->id, &placeholders,
					     err) < 0)
		return -1;
	const char *value = find_placeholder(&placeholders, spec->id);
	if (!value && spec->is_required)
		return error_set(err, ERR_PRECONDITION, "the build has no secret %.100s", spec->id);
	if (!value) {
		mount->target.text[0] = 0;
		return 0;
	}
	if (spec->variable)
		strings_add(env, "%s=%s", spec->variable, value);
	if (!spec->target)
		return 0;
	struct tar_entry file = { TAR_FILE, .mode = spec->mode, .uid = spec->uid,
				  .gid = spec->gid };
	text_copy(file.name, mount->name);
	return scratch_create(scratch, &file, value, err);
}

/* A guest could sign anything with an agent's keys, so no agent is forwarded. That is the case of
 * a BuildKit build without --ssh. */
static int prepare_ssh(const struct mount *mount, struct build_job *job, struct error *err)
{
	if (mount->spec.is_required)
		return error_set(err, ERR_PRECONDITION,
				 "a build has no SSH agent: use HTTPS, with a token in --secret");
	job_log_line(job, "a build has no SSH agent, so the command runs without one");
	return 0;
}

static int prepare_bind(const struct mount *mount, const struct scratch *scratch, struct error *err)
{
	if (!mount->from)
		return scratch_put_selection(scratch, mount->name, &mount->selection, err);
	return scratch_put_from_stage(scratch, mount->name, mount->from, mount->spec.source, err);
}

/* Puts the mount's source into the scratch folder. A cache is only noted. */
static int prepare(struct mounts *mounts, struct mount *mount, struct strings *env,
		   struct error *err)
{
	struct scratch scratch = scratch_of(mounts);
	switch (mount->spec.type) {
	case MOUNT_BIND:
		return prepare_bind(mount, &scratch, err);
	case MOUNT_SECRET:
		return prepare_secret(mount, &scratch, env, err);
	case MOUNT_SSH:
		return prepare_ssh(mount, scratch.job, err);
	case MOUNT_CACHE: {
		struct digest key =
			cache_mounts_add(&mounts->caches, scratch.job, &mount->spec, mount->from);
		text_copy(mount->name, key.hex);
		return 0;
	}
	case MOUNT_TMPFS:
		break;
	}
	return 0;
}

static int attach(struct mount *mount, struct file_link *link, struct error *err)
{
	if (!mount->target.text[0])
		return 0;
	struct path source = path_of(SCRATCH "/%s", mount->name);
	const struct guest_mount order = {
		.kind = mount->spec.type == MOUNT_TMPFS ? MOUNT_OF_TMPFS : MOUNT_OF_PATH,
		.source = source.text,
		.size = mount->spec.size,
		.is_read_only = mount->spec.is_read_only,
	};
	if (guest_mount(link, mount->target.text, &order, &mount->existing_length, err) < 0)
		return error_wrap(err, "mount");
	return 0;
}

int mounts_attach(struct mounts *mounts, struct strings *env, struct error *err)
{
	if (!mounts->count)
		return 0;
	struct scratch scratch = scratch_of(mounts);
	if (scratch_attach(&scratch, err) < 0)
		return -1;
	for (size_t i = 0; i < mounts->count; i++)
		if (prepare(mounts, &mounts->items[i], env, err) < 0)
			return -1;
	if (cache_mounts_restore(&mounts->caches, &scratch, err) < 0)
		return -1;

	scoped(file_link) link = { 0 };
	if (job_open_files(scratch.job, scratch.sandbox, NULL, &link, err) < 0)
		return -1;
	for (size_t i = 0; i < mounts->count; i++)
		if (attach(&mounts->items[i], &link, err) < 0)
			return -1;
	return 0;
}

static int detach(struct mounts *mounts, const struct mount *mount, struct error *err)
{
	if (!mount->target.text[0])
		return 0;
	struct scratch scratch = scratch_of(mounts);
	scoped(file_link) link = { 0 };
	if (job_open_files(scratch.job, scratch.sandbox, NULL, &link, err) < 0)
		return -1;
	if (guest_unmount(&link, mount->target.text, mount->existing_length, err) < 0) {
		if (err->kind != ERR_NOT_FOUND && err->kind != ERR_INVALID)
			return -1;
		mounts->are_stuck = true;
	}
	if (mount->spec.type == MOUNT_CACHE || mount->spec.type == MOUNT_TMPFS)
		return 0;
	return scratch_remove(&scratch, mount->name, err);
}

int mounts_detach(struct mounts *mounts, struct error *err)
{
	if (!mounts->count)
		return 0;
	for (size_t i = mounts->count; i-- > 0;)
		if (detach(mounts, &mounts->items[i], err) < 0)
			return -1;
	struct scratch scratch = scratch_of(mounts);
	if (cache_mounts_save(&mounts->caches, &scratch, err) < 0)
		return -1;
	return scratch_detach(&scratch, err);
}
