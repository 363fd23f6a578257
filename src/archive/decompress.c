#include "archive/decompress.h"

#include <bzlib.h>
#include <lzma.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include "base/alloc.h"

#define MAGIC_MAX 10
#define WINDOW_LOG_MAX 27
#define GZIP_WINDOW_BITS (16 + MAX_WBITS) /* zlib's way to ask for a gzip header */

enum progress { BROKEN, UNDER_WAY, AT_END_OF_FRAME };

struct decompressor {
	struct byte_source packed;
	struct buffer start; /* read ahead, for the magic */
	struct bytes in;
	bool has_begun, has_ended, is_in_frame;
	const struct format *format;
	uint64_t bytes_in, bytes_out;
	z_stream gzip;
	ZSTD_DCtx *zstd;
	lzma_stream xz;
	bz_stream bzip2;
	size_t made; /* by the last step, in `out` */
	uint8_t out[KIB(256)];
};

static void note_step(struct decompressor *d, size_t in_left, size_t out_left)
{
	bytes_split(&d->in, d->in.len - in_left, NULL);
	d->made = sizeof(d->out) - out_left;
}

static int begin_gzip_frame(z_stream *z)
{
	if (z->state)
		return inflateReset(z);
	return inflateInit2(z, GZIP_WINDOW_BITS);
}

static enum progress step_gzip(struct decompressor *d)
{
	z_stream *z = &d->gzip;
	if (!d->is_in_frame && begin_gzip_frame(z) != Z_OK)
		return BROKEN;
	z->next_in = (uint8_t *)d->in.at;
	z->avail_in = (unsigned)d->in.len;
	z->next_out = d->out;
	z->avail_out = sizeof(d->out);
	int status = inflate(z, Z_NO_FLUSH);
	note_step(d, z->avail_in, z->avail_out);
	if (status == Z_STREAM_END)
		return AT_END_OF_FRAME;
	return status == Z_OK ? UNDER_WAY : BROKEN;
}

static enum progress step_zstd(struct decompressor *d)
{
	if (!d->zstd)
		d->zstd = ZSTD_createDCtx();
	if (!d->zstd)
		return BROKEN;
	ZSTD_inBuffer in = { d->in.at, d->in.len, 0 };
	ZSTD_outBuffer out = { d->out, sizeof(d->out), 0 };
	size_t status = ZSTD_decompressStream(d->zstd, &out, &in);
	note_step(d, in.size - in.pos, out.size - out.pos);
	if (ZSTD_isError(status))
		return BROKEN;
	return status ? UNDER_WAY : AT_END_OF_FRAME;
}

static enum progress step_xz(struct decompressor *d)
{
	lzma_stream *z = &d->xz;
	if (!d->is_in_frame && lzma_stream_decoder(z, 1 << WINDOW_LOG_MAX, 0) != LZMA_OK)
		return BROKEN;
	z->next_in = d->in.at;
	z->avail_in = d->in.len;
	z->next_out = d->out;
	z->avail_out = sizeof(d->out);
	lzma_ret status = lzma_code(z, LZMA_RUN);
	note_step(d, z->avail_in, z->avail_out);
	if (status == LZMA_STREAM_END)
		return AT_END_OF_FRAME;
	return status == LZMA_OK ? UNDER_WAY : BROKEN;
}

static enum progress step_bzip2(struct decompressor *d)
{
	bz_stream *z = &d->bzip2;
	if (!d->is_in_frame) {
		BZ2_bzDecompressEnd(z);
		if (BZ2_bzDecompressInit(z, 0, 0) != BZ_OK)
			return BROKEN;
	}
	z->next_in = (char *)d->in.at;
	z->avail_in = (unsigned)d->in.len;
	z->next_out = (char *)d->out;
	z->avail_out = sizeof(d->out);
	int status = BZ2_bzDecompress(z);
	note_step(d, z->avail_in, z->avail_out);
	if (status == BZ_STREAM_END)
		return AT_END_OF_FRAME;
	return status == BZ_OK ? UNDER_WAY : BROKEN;
}

static const struct format {
	const char *name, *magic;
	size_t offset;
	enum progress (*step)(struct decompressor *);
} formats[] = {
	{ "gzip", "\x1f\x8b\x08", 0, step_gzip }, { "zstd", "\x28\xb5\x2f\xfd", 0, step_zstd },
	{ "zstd", "\x2a\x4d\x18", 1, step_zstd }, /* a frame to skip comes first */
	{ "xz", "\3757zXZ", 0, step_xz },         { "bzip2", "1AY&SY", 4, step_bzip2 },
};

struct decompressor *decompressor_new(struct byte_source packed)
{
	struct decompressor *d = xzalloc(sizeof(*d));
	d->packed = packed;
	return d;
}

void decompressor_free(struct decompressor *d)
{
	if (!d)
		return;
	inflateEnd(&d->gzip);
	ZSTD_freeDCtx(d->zstd);
	lzma_end(&d->xz);
	BZ2_bzDecompressEnd(&d->bzip2);
	buffer_clear(&d->start);
	free(d);
}

static int refill(struct decompressor *d, struct error *err)
{
	if (d->in.len || d->has_ended)
		return 0;
	if (d->packed.next(d->packed.context, &d->in, err) < 0)
		return -1;
	d->has_ended = !d->in.len;
	d->bytes_in += d->in.len;
	return 0;
}

static int detect_format(struct decompressor *d, struct error *err)
{
	while (d->start.len < MAGIC_MAX && !d->has_ended) {
		if (refill(d, err) < 0)
			return -1;
		buffer_add(&d->start, d->in);
		d->in.len = 0;
	}
	d->in = buffer_bytes(&d->start);
	d->has_begun = true;
	FOREACH(format, formats)
		if (d->in.len >= MAGIC_MAX &&
		    memcmp(d->in.at + format->offset, format->magic, strlen(format->magic)) == 0)
			d->format = format;
	return 0;
}

static int next_piece(void *context, struct bytes *piece, struct error *err)
{
	struct decompressor *d = context;
	if (!d->has_begun && detect_format(d, err) < 0)
		return -1;
	for (d->made = 0; !d->made;) {
		if (refill(d, err) < 0)
			return -1;
		if (!d->format || (!d->in.len && !d->is_in_frame)) {
			bytes_split(&d->in, d->in.len, piece);
			return 0;
		}
		if (!d->is_in_frame && !d->in.at[0]) { /* padding, as on a tape */
			bytes_split(&d->in, 1, NULL);
			continue;
		}
		enum progress progress = d->format->step(d);
		d->is_in_frame = progress == UNDER_WAY;
		bool is_cut_short = d->is_in_frame && d->has_ended && !d->in.len && !d->made;
		if (progress == BROKEN || is_cut_short)
			return error_set(err, ERR_INVALID, "its %s data is damaged or cut short",
					 d->format->name);
	}
	d->bytes_out += d->made;
	if (d->bytes_out > EXPANSION_FREE + EXPANSION_FACTOR * d->bytes_in)
		return error_set(err, ERR_TOO_LARGE,
				 "it expands to over 1 GiB plus %d times its size",
				 EXPANSION_FACTOR);
	*piece = bytes_of(d->out, d->made);
	return 0;
}

struct byte_source decompressor_source(struct decompressor *d)
{
	return (struct byte_source){ next_piece, d };
}
