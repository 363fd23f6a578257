#include "gateway/redaction/decoder.h"

#include <brotli/decode.h>
#include <zlib.h>
#include <zstd.h>

#include "base/alloc.h"
#include "base/text.h"

#define DECODED_AT_ONCE KIB(64)
/* A whole block may be undecoded: its code tables describe all of its text, and zstd decodes a
 * block only once it is complete. */
#define BLOCK_MAX (ZSTD_BLOCKSIZE_MAX + 32)

#define GZIP_OR_ZLIB (MAX_WBITS + 32)
#define INFLATE_BETWEEN_BLOCKS 0x80 /* in z_stream.data_type */
#define INFLATE_UNUSED_BITS 0x07
#define ZSTD_WINDOW_LOG_MAX 23 /* RFC 9659 */
#define ZSTD_BLOCK_HEAD_SIZE 3

struct decoder {
	const struct coding *coding;
	z_stream inflater;
	BrotliDecoderState *brotli;
	ZSTD_DStream *zstd;
	bool is_whole; /* the input so far is a complete body */
	uint8_t room[DECODED_AT_ONCE];
};

struct coding {
	const char *name;
	void (*start)(struct decoder *);
	bool (*step)(struct decoder *, struct bytes *in, struct decoded *); /* false if broken */
};

static void start_gzip(struct decoder *decoder)
{
	if (inflateInit2(&decoder->inflater, GZIP_OR_ZLIB) != Z_OK)
		abort();
}

static bool step_gzip(struct decoder *decoder, struct bytes *in, struct decoded *step)
{
	z_stream *inflater = &decoder->inflater;
	while (decoder->is_whole && in->len && !in->at[0]) /* tar pads its output with zeros */
		bytes_split(in, 1, NULL);
	inflater->next_in = (uint8_t *)in->at;
	inflater->avail_in = (unsigned)in->len;
	inflater->next_out = decoder->room;
	inflater->avail_out = sizeof(decoder->room);
	int status = inflate(inflater, Z_BLOCK);
	if (status == Z_BUF_ERROR) /* neither input nor output was left */
		return true;
	bytes_split(in, in->len - inflater->avail_in, NULL);
	step->plain.len = sizeof(decoder->room) - inflater->avail_out;
	decoder->is_whole = status == Z_STREAM_END;
	if (decoder->is_whole)
		return inflateReset(inflater) == Z_OK;
	if (inflater->data_type & INFLATE_BETWEEN_BLOCKS)
		step->undecoded = inflater->data_type & INFLATE_UNUSED_BITS ? 1 : 0;
	return status == Z_OK;
}

static void start_brotli(struct decoder *decoder)
{
	decoder->brotli = BrotliDecoderCreateInstance(NULL, NULL, NULL);
	if (!decoder->brotli)
		abort();
}

/* Brotli does not say where its blocks end, but gives out all that it can before it wants more. */
static bool step_brotli(struct decoder *decoder, struct bytes *in, struct decoded *step)
{
	uint8_t *out = decoder->room;
	size_t room = sizeof(decoder->room);
	BrotliDecoderResult result = BrotliDecoderDecompressStream(decoder->brotli, &in->len,
								   &in->at, &room, &out, NULL);
	step->plain.len = sizeof(decoder->room) - room;
	if (step->plain.len)
		step->undecoded = 0;
	decoder->is_whole = result == BROTLI_DECODER_RESULT_SUCCESS;
	if (decoder->is_whole)
		return !in->len; /* nothing may follow the end */
	return result != BROTLI_DECODER_RESULT_ERROR;
}

static void start_zstd(struct decoder *decoder)
{
	decoder->zstd = ZSTD_createDStream();
	if (!decoder->zstd)
		abort();
	ZSTD_DCtx_setParameter(decoder->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG_MAX);
}

static bool step_zstd(struct decoder *decoder, struct bytes *in, struct decoded *step)
{
	ZSTD_inBuffer input = { in->at, in->len };
	ZSTD_outBuffer output = { decoder->room, sizeof(decoder->room) };
	size_t wanted = ZSTD_decompressStream(decoder->zstd, &output, &input);
	if (ZSTD_isError(wanted))
		return false;
	bytes_split(in, input.pos, NULL);
	step->plain.len = output.pos;
	if (input.pos || output.pos)
		decoder->is_whole = !wanted;
	if (wanted == ZSTD_BLOCK_HEAD_SIZE)
		step->undecoded = 0;
	return true;
}

const struct coding *coding_named(const char *name)
{
	static const struct coding codings[] = {
		{ "gzip", start_gzip, step_gzip },    { "x-gzip", start_gzip, step_gzip },
		{ "deflate", start_gzip, step_gzip }, { "br", start_brotli, step_brotli },
		{ "zstd", start_zstd, step_zstd },
	};
	FOREACH(coding, codings)
		if (strcasecmp(coding->name, name) == 0)
			return coding;
	return NULL;
}

struct decoder *decoder_new(const struct coding *coding)
{
	struct decoder *decoder = xzalloc(sizeof(*decoder));
	decoder->coding = coding;
	decoder->is_whole = true;
	coding->start(decoder);
	return decoder;
}

void decoder_free(struct decoder *decoder)
{
	if (!decoder)
		return;
	inflateEnd(&decoder->inflater);
	BrotliDecoderDestroyInstance(decoder->brotli);
	ZSTD_freeDStream(decoder->zstd);
	free(decoder);
}

int decoder_step(struct decoder *decoder, struct bytes *in, struct decoded *step, struct error *err)
{
	*step = (struct decoded){ bytes_of(decoder->room, 0), .undecoded = BLOCK_MAX };
	if (!decoder->coding->step(decoder, in, step))
		return error_set(err, ERR_PRECONDITION, "its %s is broken", decoder->coding->name);
	step->has_more = step->plain.len == sizeof(decoder->room);
	if (step->has_more)
		step->undecoded = SIZE_MAX;
	else if (decoder->is_whole)
		step->undecoded = 0;
	return 0;
}

int decoder_finish(const struct decoder *decoder, struct error *err)
{
	if (!decoder->is_whole)
		return error_set(err, ERR_PRECONDITION, "its %s is cut short",
				 decoder->coding->name);
	return 0;
}
