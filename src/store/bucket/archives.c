#include "store/bucket/archives.h"

#include "base/alloc.h"

#define PIECES_IN_FLIGHT 8

struct archives *archives_open(struct blobs *blobs, struct bytes master_key)
{
	struct archives *archives = xzalloc(sizeof(*archives));
	*archives = (struct archives){ blobs, .in_flight.width = PIECES_IN_FLIGHT };
	buffer_add(&archives->master_key, master_key);
	return archives;
}

void archives_free(struct archives *archives)
{
	index_cache_clear(&archives->indexes);
	explicit_bzero(archives->master_key.at, archives->master_key.len);
	buffer_clear(&archives->master_key);
	free(archives);
}

struct bytes archives_master_key(const struct archives *archives)
{
	return buffer_bytes(&archives->master_key);
}
