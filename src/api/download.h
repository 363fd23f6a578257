/* Sends what is read from a guest as the body of a reply. After -1 nothing has been sent. */
#pragma once

#include "control/sessions/guest_files.h"
#include "http/server.h"

#define RAW_BYTES "application/octet-stream"

/* The head waits for the first piece, so that an early failure is a proper error. */
struct download {
	struct http_call *call;
	const char *request_id, *content_type;
	int status;
	bool is_sized, has_begun;
	uint64_t left;
};

int download_put(void *download, struct bytes piece, struct error *err); /* as a sink */
int download_finish(struct download *download, int result, struct error *err);

/* A whole file, or the range of it that is asked for. */
int download_guest_file(struct http_call *call, const char *request_id, struct file_link *link,
			const char *path, struct error *err);
