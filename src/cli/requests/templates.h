/* Finds templates by reference: NAME, NAME:TAG or NAME@DIGEST. */
#pragma once

#include "base/file.h"
#include "client/client.h"

/* The route of the whole template, whatever tag or digest the reference has. */
struct path template_route(const char *reference, bool is_shared);

json_t *template_variant(struct client *client, const char *reference, struct error *err);

/* What the image of a template would run: its entry point, and its command. */
json_t *template_command(struct client *client, const char *template, struct error *err);
