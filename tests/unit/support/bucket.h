/* A bucket in memory, with a clock that tests move. */
#pragma once

#include "store/bucket/blobs.h"

struct object {
	char *key;
	struct buffer data;
	int64_t modified_ms;
};

struct bucket {
	struct blobs blobs;
	struct object *objects; /* sorted */
	size_t count;
	int64_t clock_ms;
	size_t requests, bytes_put, bytes_got, under_way, most_under_way;
	size_t away_from; /* the count of requests at which they start to fail; 0 for never */
	void (*before)(const char *call, const char *key);
};

void bucket_open(struct bucket *bucket);
void bucket_clear(struct bucket *bucket);
struct object *bucket_find(struct bucket *bucket, const char *prefix, size_t nth); /* or NULL */
size_t bucket_count(struct bucket *bucket, const char *prefix);
