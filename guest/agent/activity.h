/* Tells the daemon whether the guest's files have changed, and how busy its commands are. */
#pragma once

#include "base/bytes.h"

void activity_request(uint32_t tag, struct bytes request);
