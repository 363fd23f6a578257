/* Makes the guest's programs trust the certificates that its gateway shows. */
#pragma once

#include "base/bytes.h"
#include "base/text.h"

/* A failure, such as a full disk, costs HTTPS but must not cost the sandbox. NULL is fine. */
void trust_install(const char *root_certificate);

void trust_put_root(struct buffer *base64); /* on one line; nothing until it is installed */

/* Adds NAME=VALUE for the programs that do not use the system's bundle. */
void trust_add_variables(struct strings *variables);

/* Where an image or a sandbox points such a variable at a bundle of its own, adds the root to it.
 */
void trust_extend_bundles(const struct strings *variables);
