/* Puts secrets into a request, as the credential rules say. The caller has verified that the origin
 * is the destination. */
#pragma once

#include "http/envelope.h"
#include "policy/verdict.h"

int inject_secrets(const struct destination *to, struct envelope *request, struct error *err);
