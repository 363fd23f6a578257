/* The short forms of selectors, as the command line has them. No I/O. */
#pragma once

#include "base/json.h"

/* [METHOD,... ]HOST[:PORT,...][/PATH] */
json_t *selector_from_text(const char *text, struct error *err);
/* HOST[:PORT]/PATH[:write[=BRANCH,...]] */
json_t *git_selector_from_text(const char *text, struct error *err);

/* SANDBOX:PORT[,PORT...] */
json_t *neighbour_selector_from_text(const char *text, struct error *err);

/* Two selectors that mean the same get the same text, unless they list things in another order. */
void selector_to_text(const json_t *selector, struct buffer *text);

json_t *selector_of_host(const char *host); /* NULL if it is no address, range or pattern */
void selectors_to_text(const json_t *list, struct buffer *text); /* for a message */
