/* The request that describes a command or a terminal, which several routes take. */
#pragma once

#include "api/native/request.h"
#include "control/sessions/sessions.h"
#include "schema/schema.h"

extern const struct schema command_body_schema, terminal_body_schema, terminal_size_schema;

/* A session of that kind in the sandbox that the path names. */
struct session session_in_sandbox(const struct request *request, enum session_kind kind);
/* Reads the body into the session, whose kind tells a command from a terminal. */
int read_command(struct request *request, struct session *session, struct error *err);
int read_terminal_size(const json_t *object, struct terminal_size *size, struct error *err);
