/* The requests that wait for the server. Each is encoded when it is sent, with the paths that hold
 * then, and stays here until its reply has come. */
#pragma once

#include "agent/shares/client/kernel.h"
#include "agent/shares/client/nodes.h"
#include "wire/fields.h"

struct call;

struct reply {
	int errnum;
	struct bytes fields;
	struct share_attributes attributes; /* zero unless it has any */
};

struct operation {
	enum share_record type;
	/* Adds the fields besides those that name the request's node. It returns 0, or an errno
	 * with which the call ends unsent. It may be NULL. */
	int (*encode)(struct call *, struct buffer *fields);
	/* Also after a failure. It may be NULL for a call of our own. */
	void (*finish)(struct call *, const struct reply *);
};

struct call {
	const struct operation *operation;
	struct kernel_request *request;
	struct bytes data; /* for SF_DATA, which is sent from the request without a copy */
	bool opens;        /* the server has been asked to open what it finds */
	bool is_interrupted, is_recovery;
	unsigned tries;
	int64_t retry_at; /* 0 unless calls_retry_at has been called */

	uint64_t sequence, epoch; /* 0 until it is first sent */
	unsigned renames_when_sent;
	struct call *prev, *next;
};

#define ARGUMENTS(call, type) ((const struct type *)(call)->request->arguments)
/* The name that follows arguments of that size. */
const char *call_name(const struct call *call, size_t after);
struct node *call_node(const struct call *call); /* NULL only in a call of our own */

/* Adds an id and the path that goes with it. */
void put_node(struct buffer *fields, enum share_field id_field, enum share_field path_field,
	      uint64_t id);

void calls_add(const struct operation *operation, struct kernel_request *request); /* takes it */
void calls_add_own(const struct operation *operation, uint64_t node_id, struct bytes arguments);
/* A recovery call goes ahead of the others, and is dropped with its connection. */
void calls_add_recovery(const struct operation *operation, uint64_t node_id,
			struct bytes arguments);

/* From `finish`: has the call made again, unless the kernel interrupts it first. */
void calls_retry_at(struct call *call, int64_t time);
void calls_interrupt(uint64_t unique);
/* After the guest's own rename, a call that was sent with the old path is sent again. */
void calls_note_rename(void);

/* Until calls_resume, only recovery calls are sent. */
void calls_begin_connection(uint64_t epoch);
void calls_resume(void);
void calls_end_connection(void);

int64_t calls_send(void);                   /* returns when a retry is due */
bool calls_take_reply(struct bytes fields); /* false if no call has asked for it */
bool calls_await_reply(void);
void calls_fail_all(int errnum); /* between connections */
