/* What the APIs do alike: JSON bodies, and the status for each kind of error. */
#pragma once

#include "base/json.h"
#include "http/server.h"

/* The text is kept until it is dropped, so that it counts against the server's budget. */
int api_read_json_text(struct http_call *call, size_t max, struct bytes *text, struct error *err);
json_t *api_read_object(struct http_call *call, size_t max, struct error *err);
json_t *api_parse_object(struct bytes text, struct error *err);

/* It shares the thread if the text is long, so nothing else may change the value. */
void api_write_json(const json_t *value, struct buffer *text);
int api_reply_json_text(struct http_call *call, int status, struct bytes text); /* returns 0 */
int api_reply_json(struct http_call *call, int status, json_t *body);  /* takes it; returns 0 */
const char *api_bearer(const struct h1_head *head, const char *field); /* or NULL */
int api_idempotency_key(const struct h1_head *head, const char **key, struct error *err);
const char *api_port_suffix(const struct h1_head *head); /* of its Host, with the colon; or "" */

int error_status(const struct error *err);
bool error_retryable(const struct error *err);

/* Logs what is internal, and gives the client other words for it. */
const char *error_message_for(const struct error *err, const char *request_id);
