#include "bucket.h"

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/text.h"

#define PAGE_KEYS 3

static struct bucket *bucket_of(struct blobs *blobs)
{
	return container_of(blobs, struct bucket, blobs);
}

static int begin(struct bucket *bucket, const char *call, const char *key, struct error *err)
{
	size_t number = ++bucket->requests;
	if (bucket->before)
		bucket->before(call, key);
	bucket->under_way++;
	bucket->most_under_way = greater(bucket->most_under_way, bucket->under_way);
	fiber_sleep(1);
	bucket->under_way--;
	if (bucket->away_from && number >= bucket->away_from)
		return error_set(err, ERR_UNAVAILABLE, "the bucket is away");
	return fiber_check_interrupt(err);
}

static size_t place_of(const struct bucket *bucket, const char *key)
{
	size_t at = 0;
	while (at < bucket->count && strcmp(bucket->objects[at].key, key) < 0)
		at++;
	return at;
}

struct object *bucket_find(struct bucket *bucket, const char *prefix, size_t nth)
{
	size_t at = place_of(bucket, prefix) + nth;
	return at < bucket->count && text_after(bucket->objects[at].key, prefix)
		       ? &bucket->objects[at]
		       : NULL;
}

size_t bucket_count(struct bucket *bucket, const char *prefix)
{
	size_t count = 0;
	while (bucket_find(bucket, prefix, count))
		count++;
	return count;
}

static struct object *find_exactly(struct bucket *bucket, const char *key)
{
	struct object *object = bucket_find(bucket, key, 0);
	return object && text_equal(object->key, key) ? object : NULL;
}

static void discard(struct bucket *bucket, struct object *object)
{
	if (!object)
		return;
	free(object->key);
	buffer_clear(&object->data);
	memmove(object, object + 1,
		(size_t)(bucket->objects + --bucket->count - object) * sizeof(*object));
}

static int put(struct blobs *blobs, const char *key, struct bytes data, struct error *err)
{
	struct bucket *bucket = bucket_of(blobs);
	if (begin(bucket, "put", key, err) < 0)
		return -1;
	struct object object = { xstrdup(key), .modified_ms = bucket->clock_ms };
	buffer_add(&object.data, data);
	discard(bucket, find_exactly(bucket, object.key));
	size_t at = place_of(bucket, object.key);
	bucket->objects = xrealloc(bucket->objects, (bucket->count + 1) * sizeof(object));
	memmove(bucket->objects + at + 1, bucket->objects + at,
		(bucket->count++ - at) * sizeof(object));
	bucket->objects[at] = object;
	bucket->bytes_put += data.len;
	return 0;
}

static int get(struct blobs *blobs, const char *key, size_t max, struct buffer *out,
	       struct error *err)
{
	if (begin(bucket_of(blobs), "get", key, err) < 0)
		return -1;
	const struct object *object = find_exactly(bucket_of(blobs), key);
	if (!object || object->data.len > max)
		return error_set(err, object ? ERR_TOO_LARGE : ERR_NOT_FOUND, "get %s", key);
	buffer_add(out, buffer_bytes(&object->data));
	bucket_of(blobs)->bytes_got += out->len;
	return 0;
}

static enum lookup exists(struct blobs *blobs, const char *key, struct error *err)
{
	if (begin(bucket_of(blobs), "exists", key, err) < 0)
		return LOOKUP_FAILED;
	return find_exactly(bucket_of(blobs), key) ? LOOKUP_FOUND : LOOKUP_ABSENT;
}

static int list(struct blobs *blobs, const char *prefix, const char *from, struct blob_page *page,
		struct error *err)
{
	struct bucket *bucket = bucket_of(blobs);
	if (begin(bucket, "list", prefix, err) < 0)
		return -1;
	page->listed_ms = bucket->clock_ms;
	for (size_t at = place_of(bucket, from ? from : prefix);
	     !page->next && at < bucket->count && text_after(bucket->objects[at].key, prefix);
	     at++) {
		const struct object *object = &bucket->objects[at];
		if (page->count == PAGE_KEYS)
			page->next = xstrdup(object->key);
		else
			blob_page_add(page, object->key, object->data.len, object->modified_ms);
	}
	return 0;
}

static int remove_object(struct blobs *blobs, const char *key, struct error *err)
{
	if (begin(bucket_of(blobs), "remove", key, err) < 0)
		return -1;
	discard(bucket_of(blobs), find_exactly(bucket_of(blobs), key));
	return 0;
}

static void free_objects(struct blobs *blobs)
{
	bucket_clear(bucket_of(blobs));
}

void bucket_open(struct bucket *bucket)
{
	static const struct blobs_ops ops = { put, get, exists, list, remove_object, free_objects };
	*bucket = (struct bucket){ .blobs.ops = &ops, .clock_ms = HOURS(1000) };
}

void bucket_clear(struct bucket *bucket)
{
	while (bucket->count)
		discard(bucket, bucket->objects);
	free(take(bucket->objects));
}
