/* The schemas of a command, and of what travels on a session's stream in each direction. */
#pragma once

#include "schema/schema.h"

extern const struct schema command_schema, exit_status_schema;
extern const struct schema session_event_schema, client_message_schema;
