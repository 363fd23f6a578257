/* The files of COPY steps, which an SDK sends before it starts a build. */
#pragma once

#include "api/e2b/call.h"
#include "build/bundle.h"

struct bundle *e2b_uploaded_files(const struct e2b_call *call,
				  const char *hash); /* borrowed, or NULL */
