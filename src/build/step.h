/* One instruction as it is carried out, in its stage. */
#pragma once

#include "build/image_state.h"
#include "build/job.h"
#include "build/words.h"

struct stage {
	char name[300];
	size_t first, end; /* of its instructions, from its FROM */
	bool is_needed, has_own_cmd;
	struct image_state state;
	json_t *arguments;
	struct build_sandbox sandbox; /* if it is open, on the state's files */
};

struct step {
	struct build_job *job;
	const struct instruction *instruction;
	struct stage *stage;
	struct stage *source; /* of COPY --from */
	struct expander expander;
};

int stage_open(struct build_job *job, struct stage *stage, struct error *err);

/* Has `act` change the stage's files in its open sandbox, unless the result is cached. It takes
 * `inputs`, which are all that the result depends on besides the files. */
int step_change_files(struct step *step, json_t *inputs, int (*act)(void *context, struct error *),
		      void *context, struct error *err);

/* A path as it would be from the working directory, tidy and absolute. */
int step_path(const struct step *step, const char *path, struct path *whole, struct error *err);

int step_make_folder(struct step *step, const struct path *path, const char *owner,
		     struct error *err); /* in its open sandbox */

int step_run(struct step *step, struct error *err);     /* run.c */
int step_copy(struct step *step, struct error *err);    /* copy.c: COPY and ADD */
int step_workdir(struct step *step, struct error *err); /* copy.c */
