/* What `run --image` shares with `template import`. */
#pragma once

#include "base/file.h"
#include "client/client.h"

/* The template that stands for an image, which is imported if it is not there yet. */
int template_for_image(struct client *client, const char *image, struct path *template,
		       struct error *err);

/* What the image of a template would run: its entry point, and its command. */
json_t *template_command(struct client *client, const char *template, struct error *err);

/* `name` has no tag or digest after it, and is encoded. */
struct path template_route(const char *reference, bool is_shared);
