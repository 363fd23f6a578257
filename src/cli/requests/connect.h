/* Finds the server and the key that a client command is to use. */
#pragma once

#include "client/client.h"

/* From AIRLOCK_URL and AIRLOCK_TOKEN, else SPACE's variables, else the local data folder. */
struct client *connect_to_server(struct error *err);
bool url_is_local(const char *url);

/* `name` is a sandbox's id, the start or end of one, or its name. */
int find_sandbox(struct client *client, const char *name, struct id *id, struct error *err);
struct client *connect_to_sandbox(const char *name, struct id *id, struct error *err);

/* Says that a name fits several things, and lists their ids. It returns -1. */
int refuse_ambiguous(const char *name, const char *plural, const json_t *matches,
		     struct error *err);
