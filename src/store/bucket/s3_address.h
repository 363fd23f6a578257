/* Where a bucket is and who we are to it, from its URL and the environment. No I/O. */
#pragma once

#include "net/socket.h"
#include "store/bucket/s3_sign.h"

struct s3_address {
	struct s3_identity identity;
	struct endpoint endpoint;
	bool is_secure;
	char host[300];
	char bucket_path[72]; /* "/BUCKET", or empty if the host names it */
	char root[514];       /* of all our keys: empty, or it ends with a slash */
};

int s3_address_parse(const char *url, struct s3_address *address, struct error *err);
