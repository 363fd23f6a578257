/* A build under way, as the files of this folder share it. */
#pragma once

#include "build/builds.h"
#include "build/bundle.h"
#include "build/plan.h"
#include "control/sandboxes/build_sandbox.h"
#include "control/sessions/guest_files.h"

struct job {
	struct build_record record;
	struct builds *owner;
	const struct build_parts *parts;
	struct build_sandbox_spec sandbox_spec;

	struct build_request request;
	struct plan plan;
	struct bundle *context; /* may be NULL */

	struct strings sandbox_ids; /* in which its commands have run */
	struct buffer log;
	struct waitq changed;
	struct fiber *fiber;
	char why_ended[512]; /* if that came from outside */
	bool is_receiving, is_finishing, is_cancelled;
	struct job *prev, *next;
};

/* job_log.c */
PRINTF(2, 3) void job_say(struct job *job, const char *format, ...); /* a line for its log */
struct byte_sink job_output(struct job *job);
struct bytes job_log(const struct job *job); /* without a last character that is not whole yet */
int64_t job_log_end(const struct job *job);  /* the offset at which that ends */
void job_save_log(const struct job *job);    /* the job may be freed while it waits */
void job_keep_saving_log(void *job);         /* until it is interrupted */

/* refusals.c. The first puts them in the log and the record; the second adds them to an error. */
void job_note_refusals(struct job *job);
void job_name_refusals(const struct job *job, struct error *err);

int job_open_sandbox(struct job *job, struct build_sandbox *sandbox, const struct cache_entry *from,
		     struct error *err);

/* Names a result by all that it depends on. It takes `inputs`. */
struct cache_entry job_entry(const struct job *job, json_t *inputs);
int job_recall(struct job *job, struct cache_entry *entry,
	       struct error *err); /* 1 if it is cached */

/* A file system, and how commands run on it. */
struct state {
	struct cache_entry files;
	json_t *config; /* as a variant has it */
};

void state_clear(struct state *state);

json_t *state_identity(const struct state *state); /* of its files */
int config_check(const json_t *config, struct error *err);
void add_command(const json_t *config, const json_t *command,
		 struct strings *argv); /* a string is for its shell */

/* The files as a command sees them, with what is mounted; and as an image would have them. */
int open_files_as(const struct job *job, const struct build_sandbox *sandbox, const char *user,
		  struct file_link *link, struct error *err);
int open_bare_files(const struct job *job, const struct build_sandbox *sandbox,
		    struct file_link *link, struct error *err);

/* import.c. In the context, `name` picks one of several images, and may be NULL. */
int import_image(struct job *job, const char *name, bool from_context, struct state *state,
		 struct error *err);
int import_put_resolver(const struct byte_sink *layer, struct error *err);
int import_scratch(struct job *job, struct state *state, struct error *err);

/* stages.c */
int stages_build(struct job *job, struct state *state, struct error *err);

/* finish.c. `sandbox` is open on the state's files, or is opened if that is needed. */
int finish_flatten(struct job *job, struct build_sandbox *sandbox, struct state *state,
		   struct error *err);
int finish_save_sandbox(struct job *job, struct state *state, struct error *err);
int finish_start_services(struct job *job, struct variant *variant, struct error *err);
