/* The calls of a node that runs nothing: it is never ready, and refuses every sandbox. A stand-in
 * for a node starts from a copy of this table, and replaces the calls that it can answer. */
#pragma once

#include "node/node.h"

extern const struct node_ops null_node_ops;
