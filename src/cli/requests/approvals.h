/* Answers a sandbox's questions, and puts them to the person at this terminal. */
#pragma once

#include "client/client.h"

enum answer { APPROVE_ONCE, APPROVE_PATH, APPROVE_HOST, REJECT };
int approval_answer(struct client *client, const char *id, enum answer answer, struct error *err);

/* Asks about the sandbox's questions in the background, until it is freed. Without a terminal it
 * only says on standard error that they wait, and that only if `is_verbose`. */
struct asker;
struct asker *asker_start(struct client *client, const char *sandbox_id, bool is_verbose);
void asker_free(struct asker *asker);
DEFINE_OWNED(asker, asker_free);
