#include "build/job.h"

#include "base/alloc.h"
#include "control/common/limits.h"
#include "control/templates/images.h"

struct cache_entry job_entry(const struct job *job, json_t *inputs)
{
	return (struct cache_entry){ digest_of_json(
					     json_pack("[so]", job->record.owner.text, inputs)),
				     .owner = job->record.owner };
}

int job_recall(struct job *job, struct cache_entry *entry, struct error *err)
{
	int found = job->request.ignores_cache ? 0 : images_recall(job->parts->images, entry, err);
	if (found > 0)
		job_say(job, "cached");
	return found;
}

void state_clear(struct state *state)
{
	json_decref(take(state->config));
}

json_t *state_identity(const struct state *state)
{
	return json_pack("[ss]", state->files.image.hex, state->files.snapshot_id);
}

int config_check(const json_t *config, struct error *err)
{
	if (check_env(json_object_get(config, "env"), false, err) < 0 ||
	    check_length("user", json_get_text(config, "user"), 1, 256, err) < 0)
		return -1;
	return check_guest_path("workdir", json_get_text(config, "workdir"), err);
}

void add_command(const json_t *config, const json_t *command, struct strings *argv)
{
	const json_t *shell = json_object_get(config, "shell"),
		     *list = json_is_string(command) ? shell : command;
	if (!list)
		strings_add_all(argv, STRINGS("/bin/sh", "-c"));
	for (size_t i = 0; i < json_array_size(list); i++)
		strings_add(argv, "%s", json_string_value(json_array_get(list, i)));
	if (json_is_string(command))
		strings_add(argv, "%s", json_string_value(command));
}

int job_open_sandbox(struct job *job, struct build_sandbox *sandbox, const struct cache_entry *from,
		     struct error *err)
{
	if (build_sandbox_open(sandbox, &job->sandbox_spec, from, err) < 0)
		return -1;
	strings_add(&job->sandbox_ids, "%s", sandbox->id);
	return 0;
}

int open_files_as(const struct job *job, const struct build_sandbox *sandbox, const char *user,
		  struct file_link *link, struct error *err)
{
	return file_link_open(link, job->parts->connections, &sandbox->spec->caller, sandbox->id,
			      user, err);
}

int open_bare_files(const struct job *job, const struct build_sandbox *sandbox,
		    struct file_link *link, struct error *err)
{
	link->sees_bare_root = true;
	return open_files_as(job, sandbox, NULL, link, err);
}
