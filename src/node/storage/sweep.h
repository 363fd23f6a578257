/* Removes the artifacts that nothing needs any more. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Keeps the digests in `kept`, and adds to them what the manifests of machines and snapshots name.
 * If a manifest cannot be read, nobody knows what it needs, and everything stays. */
int sweep_artifacts(struct strings *kept, struct error *err);
