#include "image/delta.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"

#define CACHED_BLOCKS 64
#define WORD_BITS 64

struct block_set {
	uint64_t words[IMAGE_BLOCKS / WORD_BITS];
};

/* libext2fs rewrites an inode's block for each block that it adds to the file. */
struct cached_block {
	uint64_t number;
	bool is_valid, is_dirty;
	uint8_t data[IMAGE_BLOCK];
};

static int base_file = -1, output_file = -1;
static struct block_set written, freed;
static struct cached_block cache[CACHED_BLOCKS];

static bool has(const struct block_set *set, uint64_t block)
{
	return set->words[block / WORD_BITS] >> block % WORD_BITS & 1;
}

static void add(struct block_set *set, uint64_t block)
{
	set->words[block / WORD_BITS] |= 1ULL << block % WORD_BITS;
}

int delta_open(const char *base, const char *output, struct error *err)
{
	base_file = open(base, O_RDONLY | O_CLOEXEC);
	if (base_file < 0)
		return error_sys(err, "open the base image");
	output_file = open(output, O_RDWR | O_CLOEXEC);
	if (output_file < 0)
		return error_sys(err, "open the image");
	return 0;
}

uint64_t delta_base_blocks(void)
{
	return (uint64_t)greater(lseek(base_file, 0, SEEK_END), 0) / IMAGE_BLOCK;
}

/* Beyond the end of a small base there are zeros. */
static errcode_t fetch_block(uint64_t number, uint8_t data[static IMAGE_BLOCK])
{
	int file = has(&written, number) ? output_file : base_file;
	ssize_t got = pread(file, data, IMAGE_BLOCK, (off_t)(number * IMAGE_BLOCK));
	if (got < 0)
		return errno;
	memset(data + got, 0, IMAGE_BLOCK - (size_t)got);
	return 0;
}

/* libext2fs writes all bitmaps when one has changed, so what equals the base is passed over. */
static errcode_t write_back(struct cached_block *block)
{
	if (!block->is_dirty)
		return 0;
	block->is_dirty = false;
	if (!has(&written, block->number)) {
		uint8_t original[IMAGE_BLOCK];
		errcode_t code = fetch_block(block->number, original);
		if (code || memcmp(original, block->data, IMAGE_BLOCK) == 0)
			return code;
	}
	add(&written, block->number);
	struct bytes data = bytes_of(block->data, IMAGE_BLOCK);
	return fd_write_at(output_file, data, block->number * IMAGE_BLOCK) < 0 ? errno : 0;
}

static errcode_t cache_block(uint64_t number, bool needs_contents, struct cached_block **found)
{
	if (number >= IMAGE_BLOCKS)
		return EXT2_ET_BAD_BLOCK_NUM;
	struct cached_block *block = *found = &cache[number % CACHED_BLOCKS];
	if (block->is_valid && block->number == number)
		return 0;
	errcode_t code = write_back(block);
	if (!code && needs_contents)
		code = fetch_block(number, block->data);
	block->number = number;
	block->is_valid = !code;
	return code;
}

/* A negative count is one of bytes. */
static errcode_t transfer(io_channel channel, uint64_t first, int count, uint8_t *data, bool writes)
{
	uint64_t start = first * (uint64_t)channel->block_size;
	size_t length = count < 0 ? (size_t)-count : (size_t)count * (size_t)channel->block_size;
	for (size_t done = 0; done < length;) {
		size_t within = (start + done) % IMAGE_BLOCK;
		size_t part = lesser(length - done, IMAGE_BLOCK - within);
		struct cached_block *block;
		errcode_t code = cache_block((start + done) / IMAGE_BLOCK,
					     !writes || part < IMAGE_BLOCK, &block);
		if (code)
			return code;
		if (writes)
			memcpy(block->data + within, data + done, part);
		else
			memcpy(data + done, block->data + within, part);
		block->is_dirty |= writes;
		done += part;
	}
	return 0;
}

static errcode_t read_blocks(io_channel channel, unsigned long long first, int count, void *data)
{
	return transfer(channel, first, count, data, false);
}

static errcode_t write_blocks(io_channel channel, unsigned long long first, int count,
			      const void *data)
{
	return transfer(channel, first, count, (void *)data, true);
}

static errcode_t read_low_blocks(io_channel channel, unsigned long first, int count, void *data)
{
	return read_blocks(channel, first, count, data);
}

static errcode_t write_low_blocks(io_channel channel, unsigned long first, int count,
				  const void *data)
{
	return write_blocks(channel, first, count, data);
}

static errcode_t flush_cache(io_channel channel)
{
	FOREACH(block, cache) {
		errcode_t code = write_back(block);
		if (code)
			return code;
	}
	return 0;
}

static errcode_t set_block_size(io_channel channel, int size)
{
	channel->block_size = size;
	return 0;
}

static errcode_t open_channel(const char *name, int flags, io_channel *opened)
{
	static struct struct_io_channel channel;
	channel = (struct struct_io_channel){
		.magic = EXT2_ET_MAGIC_IO_CHANNEL,
		.manager = delta_io_manager,
		.block_size = IMAGE_BLOCK,
		.refcount = 1,
	};
	*opened = &channel;
	return 0;
}

static struct struct_io_manager manager = {
	.magic = EXT2_ET_MAGIC_IO_MANAGER,
	.name = "delta",
	.open = open_channel,
	.close = flush_cache,
	.flush = flush_cache,
	.set_blksize = set_block_size,
	.read_blk = read_low_blocks,
	.write_blk = write_low_blocks,
	.read_blk64 = read_blocks,
	.write_blk64 = write_blocks,
};
io_manager delta_io_manager = &manager;

static void note_use(ext2_filsys fs, blk64_t block, int change)
{
	if (change < 0 && block < IMAGE_BLOCKS)
		add(&freed, block);
}

void delta_watch(ext2_filsys fs)
{
	ext2fs_set_block_alloc_stats_callback(fs, note_use, NULL);
}

/* A block that was freed may have been taken again. */
void delta_end_watch(ext2_filsys fs)
{
	for (uint64_t word = 0; word < COUNT(freed.words); word++)
		for (unsigned bit = 0; freed.words[word] && bit < WORD_BITS; bit++)
			if (ext2fs_test_block_bitmap2(fs->block_map, word * WORD_BITS + bit))
				freed.words[word] &= ~(1ULL << bit);
}

static bool differs(uint64_t block)
{
	return has(&written, block) || has(&freed, block);
}

bool delta_next_range(struct block_range *range)
{
	uint32_t at = range->first + range->count;
	while (at < IMAGE_BLOCKS && !differs(at)) {
		bool is_word_empty = !written.words[at / WORD_BITS] && !freed.words[at / WORD_BITS];
		at += is_word_empty ? WORD_BITS - at % WORD_BITS : 1;
	}
	if (at == IMAGE_BLOCKS)
		return false;
	*range = (struct block_range){ .first = at, .is_hole = has(&freed, at) };
	while (at < IMAGE_BLOCKS && differs(at) && has(&freed, at) == range->is_hole)
		at++;
	range->count = at - range->first;
	return true;
}
