/* Sums up each folder of the overlay's upper folder, which holds all that differs from the image.
 * Two copies of a disk can differ only in the folders whose sums do. */
#pragma once

#include "agent/files/session.h"

verb_handler serve_fingerprints;
