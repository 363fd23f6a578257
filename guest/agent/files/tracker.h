/* Change tracking. One process of the guest's keeps the record, so that it is suspended, forked
 * and rolled back with the files. Before it answers, it catches up with all that has happened. */
#pragma once

#include "agent/files/session.h"

verb_handler serve_track, serve_untrack, serve_changes;
