/* Builds as callers see them. One runs beside its request, and ends with a new variant of a
 * template. It does not survive the daemon: what it had finished is in the cache. */
#pragma once

#include "build/syntax/plan.h"
#include "control/egress/audit.h"
#include "control/sandboxes/build_sandbox.h"
#include "control/sessions/connections.h"
#include "store/tables/templates/build_drafts.h"

/* Whatever is a pointer may be NULL, and points into `holder`, which the build keeps. */
struct build_request {
	json_t *holder;
	bool is_shared;
	struct id draft_id; /* empty, or the draft that the build takes the place of */

	/* Exactly one of these six. */
	struct plan *plan; /* the build empties it */
	const char *dockerfile, *image, *sandbox_id;
	json_t *recipe;
	bool is_archive; /* the context is an image, of which `image` may then pick one */

	bool has_context; /* the build waits for it */
	bool ignores_cache;
	const char *target, *description, *start_command, *ready_command;
	const char *init;   /* empty for none, whatever the image has */
	bool boots_systemd; /* if the image has it, and nothing names an init */
	int64_t ready_timeout_ms;
	json_t *tags, *arguments, *network_policy, *secrets, *logins, *volume_mounts;
	struct resources size; /* each may be UNSET */
};

/* What builds are carried out with. */
struct build_parts {
	struct db *db;
	struct node *node;
	const char *node_id;
	struct templates *templates;
	struct images *images;
	struct collector *collector;
	const struct policies *policies;
	struct audit_log *audit;
	struct sandboxes *sandboxes;
	const struct build_sandboxes *build_sandboxes;
	struct connections *connections;
};

struct builds;
struct builds *builds_new(const struct build_parts *parts);
int builds_recover(struct builds *builds, struct error *err); /* ends an earlier server's */
void builds_save_logs(struct builds *builds);                 /* before this server ends */

#define NO_SUCH_DRAFT "no such build is waiting to start"

/* A draft gives a build its id before its steps are known. It is kept for an hour, or until the
 * build has started. An API key keeps its newest 64. */
int builds_draft(struct builds *builds, const struct caller *caller, const char *template,
		 json_t *tags, const struct resources *size, struct id *id, struct error *err);
int builds_find_draft(struct builds *builds, const struct caller *caller, const char *id,
		      struct build_draft *draft, struct error *err);

/* These link a build and the variant that it has made. Each is empty if no record tells. */
struct digest builds_digest_made_by(struct builds *builds, const char *id);
struct id builds_maker_of(struct builds *builds, const struct caller *caller,
			  const struct digest *variant);

int builds_start(struct builds *builds, const struct caller *caller, const char *template,
		 const struct build_request *request, struct id *id, struct error *err);
int builds_give_context(struct builds *builds, const struct caller *caller, const char *id,
			struct byte_source archive, struct error *err);
int builds_cancel(struct builds *builds, const struct caller *caller, const char *id,
		  struct error *err);

int builds_list(struct builds *builds, const struct caller *caller, const struct page *page,
		struct records *found, struct error *err); /* without their logs */

/* Waits, until the deadline at most, for its end or for log beyond `log_from`. The record gets that
 * part of the log; with a negative `log_from`, none. */
int builds_get(struct builds *builds, const struct caller *caller, const char *id, int64_t log_from,
	       int64_t deadline, struct build_record *record, struct error *err);
