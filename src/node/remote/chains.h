/* The archive of a folder may hold only its differences from an earlier one, its parent. This
 * chooses whether it does, and puts a folder together again from such a chain. */
#pragma once

#include "node/remote/transfers.h"

/* Makes `name` the archive's parent, and gives those of its files a base that the parent has too.
 * It leaves the archive whole if the parent is not both here and in the bucket, or the chain has
 * grown too long. `parent` gets the parent's index. */
int chain_extend(struct transfers *transfers, struct archive *archive, const char *name,
		 struct archive *parent, struct error *err);

/* Fills the folder of a download that has begun. It starts from the nearest ancestor that is here,
 * unless `may_reuse` is false, and then `reused` gets that ancestor's name. */
int chain_download(struct bucket_download *download, bool may_reuse, struct id *reused,
		   struct error *err);
