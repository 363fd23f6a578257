#include "node/gateway/link.h"

#include "base/fd.h"
#include "base/log.h"
#include "node/storage/artifacts.h"
#include "node/storage/recording_files.h"
#include "node/storage/spare_marks.h"

#define REQUEST_MAX KIB(128)
#define ANSWERS_FLUSHED_AT KIB(64)
#define TAKE_POLICY_TIMEOUT SECONDS(10)
#define START_TIMEOUT MINUTES(2)
#define START_TRIES 3
#define WRITE_TIMEOUT SECONDS(10)
#define COUNT_TIMEOUT SECONDS(2)
#define COMPARE_TIMEOUT MINUTES(2)
#define OWNER_SOUGHT_EVERY 100
#define HEALTHY_AFTER SECONDS(1)
#define RETRY_WAIT_MAX SECONDS(5)

void gateways_attach(struct gateways *gateways, const struct node_owner *owner)
{
	gateways->owner = owner;
	waitq_wake(&gateways->owner_came);
}

void gateways_close(struct gateways *gateways)
{
	gateways->is_closed = true;
}

/* Makes the supervisor give up the present gateway, if there is one. */
static void hang_up(struct gateway_link *link)
{
	if (link->stream)
		stream_abort(link->stream);
}

static int send_messages(struct gateway_link *link, const struct buffer *messages,
			 struct error *err)
{
	HOLD_SEMAPHORE(&link->writing);
	if (!link->stream)
		return error_set(err, ERR_UNAVAILABLE, "the gateway has gone");
	if (stream_write(link->stream, buffer_bytes(messages), deadline_in(WRITE_TIMEOUT), err) <
	    0) {
		hang_up(link);
		return -1;
	}
	return 0;
}

static int send_policy(struct gateway_link *link, struct error *err)
{
	/* The owner may make us wait. No older policy may overtake a newer one, or get its number.
	 */
	HOLD_SEMAPHORE(&link->fetching_policy);
	uint64_t number = link->wanted_policy;
	const struct node_owner *owner = link->gateways->owner;
	scoped(buffer) policy = { 0 };
	struct traffic_terms traffic;
	if (owner->traffic(owner->context, link->vmm->id, &traffic, err) < 0)
		return -1;
	if (owner->policy(owner->context, link->vmm->id, &policy, err) < 0)
		return -1;

	scoped(buffer) fields = { 0 };
	buffer_add(&fields, buffer_bytes(&link->gateways->config.settings));
	field_put_u64(&fields, GF_TAG, number);
	field_put_u64(&fields, GF_SPARE, spare_is_marked(link->vmm->id));
	field_put_struct(&fields, GF_TRAFFIC, &traffic);
	field_put(&fields, GF_POLICY, buffer_bytes(&policy));
	scoped(buffer) message = { 0 };
	field_put(&message, GATEWAY_CONFIGURE, buffer_bytes(&fields));
	return send_messages(link, &message, err);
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

struct opening {
	const struct machine_files *files;
	int fd;
};

static int open_to_record(void *arg, struct error *err)
{
	struct opening *opening = arg;
	opening->fd = recording_open_to_append(opening->files, TRAFFIC_FILE, err);
	return opening->fd < 0 ? -1 : 0;
}

/* A gateway that needs no recording gets its own log in that place, to read. */
static int pass_traffic(struct packet *request, const struct machine_files *files,
			const struct traffic_terms *terms, struct error *err)
{
	if (terms->mode == TRAFFIC_PLAIN)
		return pass_file(request, files, GATEWAY_LOG, O_RDONLY, err);
	if (terms->mode != TRAFFIC_RECORDED)
		return pass_file(request, files, TRAFFIC_FILE, O_RDONLY, err);
	struct opening opening = { files };
	if (fiber_offload(open_to_record, &opening, err) < 0)
		return -1;
	packet_add_fd(request, opening.fd);
	return 0;
}

/* The descriptors are in the order of GATEWAY_LOG_FD and those that follow it. */
static int pass_descriptors(struct packet *request, const char *machine_id,
			    const struct traffic_terms *terms, struct error *err)
{
	struct machine_files files = files_of(machine_id);
	if (pass_file(request, &files, GATEWAY_LOG, O_WRONLY | O_TRUNC | O_APPEND, err) < 0)
		return -1;
	int listener = unix_listen(files_path(&files, GATEWAY_SOCKET).text, err);
	if (listener < 0)
		return -1;
	packet_add_fd(request, listener);
	if (pass_file(request, &files, DNS_BINDINGS_FILE, O_RDWR, err) < 0)
		return -1;
	return pass_traffic(request, &files, terms, err);
}

static int start_gateway(struct gateway_link *link, struct error *err)
{
	const struct gateway_config *config = &link->gateways->config;
	struct path bundle = artifact_path(config->program.hex);
	struct path roots = artifact_path(config->roots.hex);
	const struct node_owner *owner = link->gateways->owner;
	struct traffic_terms traffic;
	if (owner->traffic(owner->context, link->vmm->id, &traffic, err) < 0)
		return -1;
	scoped(packet) request = { 0 };
	cell_gateway_request_init(&request, link->vmm->id, "/lib/" GATEWAY_PROGRAM, traffic.limit);
	if (cell_request_grant(&request, "lib", bundle.text, GRANT_EXECUTE, err) < 0)
		return -1;
	if (cell_request_grant(&request, GATEWAY_ROOTS, roots.text, GRANT_READ, err) < 0)
		return -1;
	if (pass_descriptors(&request, link->vmm->id, &traffic, err) < 0)
		return -1;
	return cells_start_gateway(link->gateways->cells, &request, err);
}

static void note_enforced(struct gateway_link *link, struct bytes fields)
{
	uint64_t number = field_get_u64(fields, GF_TAG);
	link->enforced_policy = lesser(number, link->wanted_policy);
	waitq_wake(&link->changed);
}

static void note_counters(struct gateway_link *link, struct bytes fields)
{
	struct bytes values = field_get(fields, GF_VALUE);
	struct flow_counters *all = &link->counters;
	uint64_t *const each[] = { &all->tcp_open, &all->tcp_total, &all->tcp_denied,
				   &all->udp_open, &all->bytes_forwarded };
	FOREACH(counter, each)
		if (bytes_split_uint(&values, 8, *counter))
			**counter = lesser(**counter, INT64_MAX);
	link->counters_heard++;
	waitq_wake(&link->changed);
}

static void note_findings(struct gateway_link *link, struct bytes fields)
{
	struct findings *findings = take(link->awaited_findings);
	if (!findings)
		return;
	for (struct field field; findings->count < FINDINGS_MAX && field_next(&fields, &field);) {
		uint64_t kind = field_get_u64(field.value, GF_KIND);
		if (field.number != GF_FINDING || !kind || kind >= FINDING_KIND_COUNT)
			continue;
		struct finding *finding = &findings->items[findings->count++];
		finding->kind = (enum finding_kind)kind;
		text_copy(finding->text, field_get_text(field.value, GF_REASON) ?: "");
		text_make_printable(finding->text);
	}
	waitq_wake(&link->changed);
}

/* Answers are held while more requests are at hand, so that a busy gateway costs few writes. */
static int next_message(struct gateway_link *link, struct buffer *answers, struct field *message,
			struct error *err)
{
	if (answers->len < ANSWERS_FLUSHED_AT && gateway_message_take(link->stream, message))
		return 0;
	/* After a failed write, what the gateway has reported is still read. */
	if (answers->len)
		send_messages(link, answers, err);
	buffer_clear(answers);
	return gateway_message_await(link->stream, REQUEST_MAX, message, err);
}

/* Returns when the connection has failed, with the reason in `why`. */
static void serve_messages(struct gateway_link *link, struct error *why)
{
	scoped(buffer) answers = { 0 };
	struct field message;
	while (next_message(link, &answers, &message, why) == 0) {
		if (message.number == GATEWAY_ENFORCING)
			note_enforced(link, message.value);
		else if (message.number == GATEWAY_COUNTERS)
			note_counters(link, message.value);
		else if (message.number == GATEWAY_COMPARED)
			note_findings(link, message.value);
		else if (gateway_request_serve(&link->client, &message, &answers, why) < 0)
			return;
		fiber_share();
	}
}

/* Connects to the cell's gateway, and returns when that has ended, with the reason in `why`. */
static void serve_gateway(struct gateway_link *link, struct error *why)
{
	if (link->vmm->ending)
		return;
	struct machine_files files = files_of(link->vmm->id);
	auto_fd int folder = open(files.folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	link->stream = unix_connect_at(folder, GATEWAY_SOCKET, why);
	if (!link->stream)
		return;
	if (send_policy(link, why) == 0)
		serve_messages(link, why);
	hang_up(link);
	HOLD_SEMAPHORE(&link->writing);
	stream_free(take(link->stream));
}

/* What a gateway has printed explains its end better than a lost connection does. */
static void explain_from_log(const struct gateway_link *link, struct error *why)
{
	struct machine_files files = files_of(link->vmm->id);
	scoped(buffer) log = { 0 };
	struct error ignored;
	if (file_read(AT_FDCWD, files_path(&files, GATEWAY_LOG).text, &log, &ignored) < 0)
		return;
	if (!log.len)
		return;
	error_set(why, why->kind, "%.400s", buffer_text(&log));
	text_make_printable(why->text);
}

static void note_failure(struct gateway_link *link, struct error *why)
{
	explain_from_log(link, why);
	log_warning("%s: its gateway has ended: %s", link->vmm->id, why->text);
	link->last_failure = *why;
	link->failures++;
	waitq_wake(&link->changed);
}

static bool is_wanted(const struct gateway_link *link)
{
	return !link->vmm->ending && !link->vmm->exited && !link->gateways->is_closed;
}

/* Starts one gateway after another. The wait between them grows while they keep failing early. */
static void keep_restarting(struct gateway_link *link, struct error *why)
{
	int64_t wait = 0;
	while (is_wanted(link)) {
		int64_t started = now_ms();
		if (start_gateway(link, why) == 0)
			serve_gateway(link, why);
		if (!is_wanted(link) || !vm_alive(&link->vmm->vm))
			return;
		note_failure(link, why);
		waitq_wait(&link->vmm->changed, deadline_in(wait));
		bool was_healthy = now_ms() - started > wait + HEALTHY_AFTER;
		wait = was_healthy ? 0 : lesser(2 * wait + 10, RETRY_WAIT_MAX);
	}
}

static void supervise(void *arg)
{
	struct gateway_link *link = arg;
	while (!link->gateways->owner && is_wanted(link))
		waitq_wait(&link->gateways->owner_came, deadline_in(OWNER_SOUGHT_EVERY));
	link->client.owner = link->gateways->owner;

	struct error why = { 0 };
	if (is_wanted(link))
		serve_gateway(link, &why); /* the one that an earlier daemon may have left */
	keep_restarting(link, &why);
	link->is_supervised = false;
	waitq_wake(&link->changed);
}

void gateway_link_open(struct gateway_link *link, struct gateways *gateways,
		       struct vmm_process *vmm)
{
	*link = (struct gateway_link){
		.gateways = gateways,
		.vmm = vmm,
		.wanted_policy = 1,
		.client = gateway_client_of(vmm->id),
	};
	error_set(&link->last_failure, ERR_UNAVAILABLE, "the cell has ended");
	if (fiber_spawn(supervise, link, &link->last_failure) == 0)
		link->is_supervised = true;
}

void gateway_link_close(struct gateway_link *link)
{
	/* After a recent request, reports for the audit log may still be on their way. */
	fiber_sleep(link->client.last_request_at + EVENT_DELAY_MS - now_ms());
	hang_up(link);
	waitq_wake(&link->vmm->changed);
	while (link->is_supervised)
		waitq_wait_regardless(&link->changed);
}

void gateway_link_announce_policy(struct gateway_link *link)
{
	link->wanted_policy++;
	struct error ignored; /* the next gateway starts with the new policy */
	if (link->stream && send_policy(link, &ignored) < 0)
		hang_up(link);
}

int gateway_link_await_policy(struct gateway_link *link, struct error *err)
{
	int64_t deadline = deadline_in(START_TIMEOUT);
	unsigned failures_max = link->failures + START_TRIES;
	while (link->enforced_policy < link->wanted_policy) {
		if (!link->is_supervised || link->failures >= failures_max || now_ms() > deadline)
			return error_set(err, ERR_UNAVAILABLE, "start the gateway: %s",
					 link->last_failure.text);
		if (!waitq_wait(&link->changed, deadline_in(TAKE_POLICY_TIMEOUT)))
			hang_up(link);
	}
	return 0;
}

static bool refresh_counters(struct gateway_link *link)
{
	uint64_t heard = link->counters_heard;
	int64_t deadline = deadline_in(COUNT_TIMEOUT);
	scoped(buffer) message = { 0 };
	field_put(&message, GATEWAY_MEASURE, bytes_of("", 0));
	struct error ignored;
	if (send_messages(link, &message, &ignored) < 0)
		return false;
	while (link->counters_heard == heard)
		if (!waitq_wait(&link->changed, deadline))
			break;
	return link->counters_heard != heard;
}

bool gateway_link_count_flows(struct gateway_link *link, struct flow_counters *counters)
{
	bool has_answered = refresh_counters(link);
	*counters = link->counters;
	return has_answered;
}

int gateway_link_compare(struct gateway_link *link, uint64_t until, struct findings *findings,
			 struct error *err)
{
	scoped(buffer) fields = { 0 }, message = { 0 };
	field_put_u64(&fields, GF_OFFSET, until);
	field_put(&message, GATEWAY_COMPARE, buffer_bytes(&fields));
	findings->count = 0;
	link->awaited_findings = findings;
	int64_t deadline = deadline_in(COMPARE_TIMEOUT);
	if (send_messages(link, &message, err) == 0)
		while (link->awaited_findings && link->stream &&
		       waitq_wait(&link->changed, deadline))
			continue;
	bool is_unanswered = link->awaited_findings;
	link->awaited_findings = NULL;
	if (is_unanswered)
		return error_set(err, ERR_UNAVAILABLE, "the gateway does not answer");
	return 0;
}
