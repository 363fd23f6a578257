/* Records on standard input and output. All of it blocks, and fails once the daemon has gone. */
#pragma once

#include "agent/files/ring.h"
#include "base/flow.h"
#include "wire/fields.h"
#include "wire/file_protocol.h"

void records_open(const struct ring *for_answers);

/* A record is held back until much has gathered, or until a flush or a read. */
void record_send(enum file_record type, struct bytes value);
int records_flush(struct error *err);
int record_expect(enum file_record type, struct buffer *value, struct error *err);

/* Reads FR_DATA records up to FR_END. `*has_ended` starts as false, and is the source's state. */
struct byte_source records_as_source(bool *has_ended);
extern const struct byte_sink data_records_out;

/* Sends up to `most` bytes of a file as FR_DATA, reading them straight into the ring. */
int records_from_file(int fd, uint64_t most, struct error *err);
