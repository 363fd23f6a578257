/* The verbs that pack and unpack a volume's files as tar, with the types, modes and owners that
 * guests see. */
#pragma once

#include "fileserver/api/call.h"

verb_handler serve_pack, serve_unpack;
