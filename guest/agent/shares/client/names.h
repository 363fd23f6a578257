/* The kernel's requests about names and attributes. */
#pragma once

#include "agent/shares/client/calls.h"

extern const struct operation look_up_operation, describe_operation, set_operation,
	read_link_operation, list_operation, make_operation, link_operation, remove_operation,
	rename_operation, space_operation;
