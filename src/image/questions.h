/* Answers what a build asks about the image before it copies files into it. */
#pragma once

#include "base/error.h"
#include "wire/imager_protocol.h"

int answer_type(const char *path, struct imager_answer *answer, struct error *err);
void answer_owner(const char *spec, struct imager_answer *answer);
