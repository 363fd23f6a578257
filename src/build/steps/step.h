/* One instruction while it is carried out, and the stage that it changes. */
#pragma once

#include "build/image_state.h"
#include "build/job.h"
#include "build/syntax/words.h"

struct stage {
	char name[300];
	size_t first, end; /* the range of its instructions in the plan, from its FROM on */
	bool is_needed;    /* by the build's target */
	bool is_built, has_own_cmd;
	struct plan triggers; /* the ONBUILD instructions of its base, which run after its FROM */
	struct image_state state;
	json_t *arguments;
	struct build_sandbox sandbox; /* while it is open, it holds the state's files */
};

struct build_step {
	struct build_job *job;
	const struct instruction *instruction;
	struct stage *stage;
	struct stage *from_stage;                 /* the one that COPY --from names, or NULL */
	struct stage *mounted_stages[MOUNTS_MAX]; /* likewise, for each --mount */
	struct expander expander;
	bool is_after_commands; /* it is in the target stage, and no RUN follows it */
};

/* Opens the stage's sandbox, unless it is open. */
int stage_open(struct build_job *job, struct stage *stage, struct error *err);

/* Has `change` work on the stage's files in its open sandbox, unless the result is cached. Takes
 * `inputs`, which are all that the result depends on besides those files. */
typedef int file_changer(void *context, struct error *);
int step_change_files(struct build_step *step, json_t *inputs, file_changer *change, void *context,
		      struct error *err);

/* Likewise, for a step that only unpacks an archive. Where that is faster, `copy` is handed the
 * stage's next image to put the archive into, and no sandbox is opened. Otherwise it gets NULL. */
typedef int file_copier(void *context, const struct image_draft *, struct error *);
int step_copy_files(struct build_step *step, json_t *inputs, file_copier *copy, void *context,
		    struct error *err);

/* Makes a path absolute, from the stage's working directory, and normalises it. */
int step_path(const struct build_step *step, const char *path, struct path *absolute,
	      struct error *err);

/* Reads a flag such as --parents or --parents=false. `is_on` is left alone if the flag is absent.
 */
int step_read_switch(const struct build_step *step, const char *name, bool *is_on,
		     struct error *err);
