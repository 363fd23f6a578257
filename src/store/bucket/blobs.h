/* A bucket of objects, each written and read whole. Calls wait on fibers, and several may be under
 * way. A bucket that is away, or that refuses us, is ERR_UNAVAILABLE. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/lookup.h"

struct blob {
	char *key;
	uint64_t size;
	int64_t modified_ms;
};

/* A page of a listing. blobs_list replaces a zeroed one by the first, and any other by the next. */
struct blob_page {
	struct blob *items;
	size_t count;
	char *next;        /* NULL on the last page; one before it may be empty */
	int64_t listed_ms; /* by the clock that `modified_ms` is of */
};
void blob_page_add(struct blob_page *page, const char *key, uint64_t size, int64_t modified_ms);
void blob_page_clear(struct blob_page *page);

struct blobs {
	const struct blobs_ops *ops;
	uint64_t outages; /* calls that have found the bucket away */
	struct error last_outage;
};

/* A bucket implements all of these. */
struct blobs_ops {
	int (*put)(struct blobs *, const char *key, struct bytes data, struct error *);
	int (*get)(struct blobs *, const char *key, size_t max, struct buffer *out, struct error *);
	enum lookup (*exists)(struct blobs *, const char *key, struct error *);
	/* Fills an empty page. `from` is NULL, or the `next` of the page before. */
	int (*list)(struct blobs *, const char *prefix, const char *from, struct blob_page *,
		    struct error *);
	int (*remove)(struct blobs *, const char *key, struct error *);
	void (*free)(struct blobs *);
};

/* `s3://BUCKET[/PREFIX][?region=R][&endpoint=URL]`. The keys are those in AWS_ACCESS_KEY_ID,
 * AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, and are looked for nowhere else. It reads the
 * trusted roots, AWS_CA_BUNDLE or the system's, but needs neither the network nor a fiber. */
struct blobs *s3_open(const char *url, struct error *err);
void blobs_free(struct blobs *blobs);
DEFINE_OWNED(blobs, blobs_free);

int blobs_put(struct blobs *blobs, const char *key, struct bytes data, struct error *err);
/* Fills an empty buffer. An absent object is ERR_NOT_FOUND, and one over `max` ERR_TOO_LARGE. */
int blobs_get(struct blobs *blobs, const char *key, size_t max, struct buffer *out,
	      struct error *err);
enum lookup blobs_exists(struct blobs *blobs, const char *key, struct error *err);
int blobs_list(struct blobs *blobs, const char *prefix, struct blob_page *page, struct error *err);
int blobs_remove(struct blobs *blobs, const char *key, struct error *err); /* absent is fine */

/* For a caller that has waited in a queue since `blobs->outages` had this value. It fails if those
 * in front found the bucket away, so that the time-outs of a whole queue do not add up. */
int blobs_check_since(const struct blobs *blobs, uint64_t outages, struct error *err);
