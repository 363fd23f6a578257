/* Lays tar archives over the image's tree of names. */
#pragma once

#include "base/flow.h"
#include "wire/imager_protocol.h"

int layers_add(enum layer_kind kind, const struct byte_source *archive, struct error *err);
