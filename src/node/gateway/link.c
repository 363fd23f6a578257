#include "node/gateway/link.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "node/gateway/requests.h"
#include "node/machine/instance.h"
#include "node/pool/pool.h"
#include "node/storage/artifacts.h"

#define REQUEST_MAX KIB(128)
#define ANSWERS_FLUSHED_AT KIB(64)
#define TAKE_POLICY_TIMEOUT SECONDS(10)
#define START_TIMEOUT MINUTES(2)
#define WRITE_TIMEOUT SECONDS(10)
#define HEALTHY_AFTER SECONDS(1)
#define RETRY_WAIT_MAX SECONDS(5)

static int send_to_gateway(struct gateway_link *link, const struct buffer *messages,
			   struct error *err)
{
	HOLD_SEMAPHORE(&link->writing);
	if (!link->stream)
		return error_set(err, ERR_UNAVAILABLE, "the gateway has gone");
	if (stream_write(link->stream, buffer_bytes(messages), deadline_in(WRITE_TIMEOUT), err) ==
	    0)
		return 0;
	stream_abort(link->stream);
	return -1;
}

/* Asking for it may wait. No older policy may overtake a newer one, or get its number. */
static int send_policy(struct instance *instance, struct error *err)
{
	HOLD_SEMAPHORE(&instance->gateway.asking);
	uint64_t number = instance->gateway.wanted;
	const struct node_owner *owner = instance->host->owner;
	scoped(buffer) policy = { 0 }, fields = { 0 }, message = { 0 };
	if (owner->policy(owner->context, instance->id, &policy, err) < 0)
		return -1;
	buffer_add(&fields, buffer_bytes(&instance->host->gateway_kit.settings));
	field_put_u64(&fields, GF_TAG, number);
	field_put_u64(&fields, GF_SPARE, pool_has_marked(instance->id));
	field_put(&fields, GF_POLICY, buffer_bytes(&policy));
	field_put(&message, GATEWAY_CONFIGURE, buffer_bytes(&fields));
	return send_to_gateway(&instance->gateway, &message, err);
}

static int pass_file(struct packet *request, const struct machine_files *files, const char *name,
		     int flags, struct error *err)
{
	int fd = open(files_path(files, name).text, flags | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0)
		return error_sys(err, "open %s", name);
	packet_add_fd(request, fd);
	return 0;
}

static int start_gateway(struct instance *instance, const struct machine_files *files,
			 struct error *err)
{
	const struct gateway_kit *kit = &instance->host->gateway_kit;
	struct path bundle = artifact_path(kit->program.hex);
	scoped(packet) request = { 0 };
	gateway_request_init(&request, instance->id, "/lib/" GATEWAY_PROGRAM);
	if (cell_request_grant(&request, "lib", bundle.text, GRANT_EXECUTE, err) < 0 ||
	    cell_request_grant(&request, GATEWAY_ROOTS, artifact_path(kit->roots.hex).text,
			       GRANT_READ, err) < 0 ||
	    pass_file(&request, files, GATEWAY_LOG, O_WRONLY | O_TRUNC | O_APPEND, err) < 0)
		return -1;
	int listener = unix_listen(files_path(files, GATEWAY_SOCKET).text, err);
	if (listener < 0)
		return -1;
	packet_add_fd(&request, listener);
	if (pass_file(&request, files, DNS_BINDINGS_FILE, O_RDWR, err) < 0)
		return -1;
	return cells_start_gateway(instance->host->cells, &request, err);
}

static void take_counters(struct gateway_link *link, struct bytes values)
{
	struct flow_counters *all = &link->counters;
	uint64_t *const each[] = { &all->tcp_open, &all->tcp_total, &all->tcp_denied,
				   &all->udp_open, &all->bytes_forwarded };
	FOREACH(counter, each)
		if (bytes_split_uint(&values, 8, *counter))
			**counter = lesser(**counter, INT64_MAX);
	link->counters_heard++;
	waitq_wake(&link->changed);
}

/* Answers wait while more requests are there, so that a busy gateway costs few system calls. */
static int serve_gateway(struct instance *instance, struct error *err)
{
	struct gateway_link *link = &instance->gateway;
	scoped(buffer) answers = { 0 };
	for (struct field message;;) {
		bool at_hand = answers.len < ANSWERS_FLUSHED_AT &&
			       gateway_message_take(link->stream, &message);
		/* After a failed write, what the gateway has reported is still read. */
		if (!at_hand && answers.len)
			send_to_gateway(link, &answers, err);
		if (!at_hand)
			buffer_clear(&answers);
		if (!at_hand && gateway_message_await(link->stream, REQUEST_MAX, &message, err) < 0)
			return -1;

		if (message.number == GATEWAY_ENFORCING) {
			link->enforced = lesser(field_get_u64(message.value, GF_TAG), link->wanted);
			waitq_wake(&link->changed);
		} else if (message.number == GATEWAY_COUNTERS) {
			take_counters(link, field_get(message.value, GF_VALUE));
		} else if (gateway_request_serve(instance, &message, &answers, err) < 0) {
			return -1;
		}
		fiber_share();
	}
}

/* Returns when it has ended. Without `fresh`, it is one that an earlier daemon left. */
static int run_gateway(struct instance *instance, bool fresh, struct error *err)
{
	struct gateway_link *link = &instance->gateway;
	struct machine_files files = files_of(instance->id);
	if (fresh && start_gateway(instance, &files, err) < 0)
		return -1;
	auto_fd int folder = open(files.folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	link->stream = instance->ending ? NULL : unix_connect_at(folder, GATEWAY_SOCKET, err);
	if (link->stream && send_policy(instance, err) == 0)
		serve_gateway(instance, err);
	if (link->stream)
		stream_abort(link->stream);
	HOLD_SEMAPHORE(&link->writing);
	stream_free(take(link->stream));
	return -1;
}

static void add_last_words(const struct instance *instance, struct error *err)
{
	struct machine_files files = files_of(instance->id);
	scoped(buffer) words = { 0 };
	if (file_read(AT_FDCWD, files_path(&files, GATEWAY_LOG).text, &words,
		      &(struct error){ 0 }) < 0 ||
	    !words.len)
		return;
	error_set(err, err->kind, "%.400s", buffer_text(&words));
	text_make_printable(err->text);
}

static bool is_wanted(const struct instance *instance)
{
	return !instance->ending && !instance->exited && !instance->host->leaving;
}

static void supervise(void *arg)
{
	owned(instance) instance = arg;
	struct gateway_link *link = &instance->gateway;
	while (!instance->host->owner && is_wanted(instance))
		waitq_wait(&instance->host->owner_came, deadline_in(100));

	struct error err = { 0 };
	if (is_wanted(instance))
		run_gateway(instance, false, &err);
	for (int64_t wait = 0; is_wanted(instance);) {
		int64_t started = now_ms();
		run_gateway(instance, true, &err);
		if (!is_wanted(instance) || !vm_alive(&instance->vm))
			break;
		add_last_words(instance, &err);
		log_warning("%s: its gateway has ended: %s", instance->id, err.text);
		link->failure = err;
		link->failures++;
		waitq_wake(&link->changed);
		waitq_wait(&instance->changed, deadline_in(wait));
		wait = now_ms() - started > wait + HEALTHY_AFTER
			       ? 0
			       : lesser(2 * wait + 10, RETRY_WAIT_MAX);
	}
	link->supervised = false;
	waitq_wake(&link->changed);
}

void gateway_supervise(struct instance *instance)
{
	struct gateway_link *link = &instance->gateway;
	link->wanted = 1;
	error_set(&link->failure, ERR_UNAVAILABLE, "the cell has ended");
	link->supervised = fiber_spawn(supervise, instance, &link->failure) == 0;
	if (link->supervised)
		instance_hold(instance);
}

int gateway_await(struct instance *instance, struct error *err)
{
	struct gateway_link *link = &instance->gateway;
	int64_t deadline = deadline_in(START_TIMEOUT);
	for (unsigned patience = link->failures + 3; link->enforced < link->wanted;) {
		if (!link->supervised || link->failures >= patience || now_ms() > deadline)
			return error_set(err, ERR_UNAVAILABLE, "start the gateway: %s",
					 link->failure.text);
		if (!waitq_wait(&link->changed, deadline_in(TAKE_POLICY_TIMEOUT)) && link->stream)
			stream_abort(link->stream);
	}
	return 0;
}

void gateway_announce(struct instance *instance)
{
	struct gateway_link *link = &instance->gateway;
	link->wanted++;
	if (link->stream && send_policy(instance, &(struct error){ 0 }) < 0 && link->stream)
		stream_abort(link->stream);
}

int gateway_enforce(struct instance *instance, struct error *err)
{
	gateway_announce(instance);
	return gateway_await(instance, err);
}

bool gateway_count(struct instance *instance, struct flow_counters *counters)
{
	struct gateway_link *link = &instance->gateway;
	uint64_t heard = link->counters_heard;
	int64_t deadline = deadline_in(SECONDS(2));
	scoped(buffer) message = { 0 };
	field_put(&message, GATEWAY_MEASURE, bytes_of("", 0));
	if (send_to_gateway(link, &message, &(struct error){ 0 }) == 0)
		while (link->counters_heard == heard && waitq_wait(&link->changed, deadline))
			continue;
	*counters = link->counters;
	return link->counters_heard != heard;
}

void gateway_let_go(struct instance *instance)
{
	struct gateway_link *link = &instance->gateway;
	fiber_sleep(link->last_report + EVENT_DELAY_MS - now_ms()); /* more may be on their way */
	if (link->stream)
		stream_abort(link->stream);
	waitq_wake(&instance->changed);
	while (link->supervised)
		waitq_wait_regardless(&link->changed);
}
