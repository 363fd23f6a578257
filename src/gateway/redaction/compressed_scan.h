/* Searches a compressed body for secrets without changing it. The body's bytes wait here until all
 * that they decode to has been searched, which makes them safe to pass on. No I/O. */
#pragma once

#include "gateway/redaction/decoder.h"
#include "gateway/redaction/mask.h"

/* To begin, set `decoder` and leave the rest zero. */
struct compressed_scan {
	struct decoder *decoder;
	struct mask plain_mask;
	struct mask raw_mask; /* for uncompressed parts, such as gzip's file name */
	struct buffer waiting;
	uint64_t released, safe, taken; /* offsets in the body as it was sent */
	uint64_t decoded, searched;     /* offsets in the decoded text */
	/* The body is safe up to `raw` once its text has been searched up to `plain`. */
	struct checkpoint {
		uint64_t raw, plain;
	} awaited;
};

void compressed_scan_clear(struct compressed_scan *scan);

/* `data` is empty at the end. After a secret has been found, data is only kept. */
int compressed_scan_feed(struct compressed_scan *scan, struct bytes data, struct error *err);
bool compressed_scan_found_secret(const struct compressed_scan *scan);

/* Returns the bytes that are safe and have not been released yet. */
struct bytes compressed_scan_safe_bytes(const struct compressed_scan *scan);
void compressed_scan_release(struct compressed_scan *scan, size_t length);
