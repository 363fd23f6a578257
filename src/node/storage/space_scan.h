/* Carries out a survey of disk space: puts the blocks of every holder's files in one map, and adds
 * up what the map shows. It blocks. */
#pragma once

#include "base/error.h"
#include "node/space.h"

int space_scan(struct space_survey *survey, struct error *err);
