#include "vmm/qmp.h"

#include "base/id.h"
#include "vmm/driver.h"

static json_t *next_message(struct vm *vm, int64_t deadline, struct error *err)
{
	struct bytes line;
	if (stream_read_line(vm->control, "\n", VMM_REPLY_MAX, &line, deadline, err) < 0)
		return NULL;
	json_t *message = json_parse(line, err);
	if (text_equal(json_get_text(message, "event"), "BLOCK_IO_ERROR"))
		vm->has_failed_write = true;
	return message;
}

static int send_command(struct vm *vm, const char *command, json_t *arguments, int64_t deadline,
			struct error *err)
{
	random_fill(&vm->command_id, sizeof(vm->command_id));
	json_auto_t *request = json_pack("{ss sO* sI}", "execute", command, "arguments", arguments,
					 "id", (json_int_t)vm->command_id);
	scoped(buffer) text = { 0 };
	json_write(request, &text);
	return stream_write(vm->control, buffer_bytes(&text), deadline, err);
}

enum message_kind {
	MESSAGE_FAILURE = -1,
	MESSAGE_OTHER, /* an event, the greeting, or a late reply to an earlier connection */
	MESSAGE_SUCCESS,
};

/* Tells what a message says about the command under way. NULL is one that could not be read. */
static enum message_kind classify(const struct vm *vm, const json_t *message, struct error *err)
{
	if (!message)
		return MESSAGE_FAILURE;
	if (json_object_get(message, "id") && json_get_int(message, "id") != vm->command_id)
		return MESSAGE_OTHER;
	const json_t *error = json_object_get(message, "error");
	if (error) {
		const char *why = json_get_text(error, "desc");
		error_set(err, ERR_INTERNAL, "%s", why ? why : "refused");
		return MESSAGE_FAILURE;
	}
	if (json_object_get(message, "return"))
		return MESSAGE_SUCCESS;
	return MESSAGE_OTHER;
}

static int run_command(struct vm *vm, const char *command, json_t *arguments, json_t **result,
		       int64_t deadline, struct error *err)
{
	if (send_command(vm, command, arguments, deadline, err) < 0)
		return -1;
	for (;;) {
		json_auto_t *message = next_message(vm, deadline, err);
		enum message_kind kind = classify(vm, message, err);
		if (kind == MESSAGE_FAILURE)
			return -1;
		if (kind == MESSAGE_OTHER)
			continue;
		if (result)
			*result = json_incref(json_object_get(message, "return"));
		return 0;
	}
}

static int ensure_connected(struct vm *vm, int64_t deadline, struct error *err)
{
	if (vm->control)
		return 0;
	vm->control = vm_dial(vm, QMP_SOCKET, deadline, err);
	if (!vm->control)
		return -1;
	return run_command(vm, "qmp_capabilities", NULL, NULL, deadline, err);
}

/* A failure may have left half a message on the connection, which is therefore closed. */
static int give_up(struct vm *vm, const char *command, struct error *err)
{
	stream_free(take(vm->control));
	return error_wrap(err, "QEMU: %s", command);
}

int qmp_execute(struct vm *vm, const char *command, json_t *arguments, json_t **result,
		struct error *err)
{
	json_auto_t *owned_arguments = arguments;
	int64_t deadline = deadline_in(VMM_REPLY_TIMEOUT);
	if (ensure_connected(vm, deadline, err) < 0)
		return give_up(vm, command, err);
	if (run_command(vm, command, owned_arguments, result, deadline, err) < 0)
		return give_up(vm, command, err);
	return 0;
}

/* The reply and the event that ends the load come in either order. */
static int load_state(struct vm *vm, int64_t deadline, struct error *err)
{
	json_auto_t *source = json_pack("{ss}", "uri", "file:/" VM_STATE);
	if (send_command(vm, "migrate-incoming", source, deadline, err) < 0)
		return -1;
	bool answered = false, loaded = false;
	while (!answered || !loaded) {
		json_auto_t *message = next_message(vm, deadline, err);
		enum message_kind kind = classify(vm, message, err);
		if (kind == MESSAGE_FAILURE)
			return -1;
		const char *status = json_get_text(json_object_get(message, "data"), "status");
		if (text_equal(status, "failed"))
			return error_set(err, ERR_INTERNAL, "the snapshot was refused");
		if (kind == MESSAGE_SUCCESS)
			answered = true;
		if (text_equal(status, "completed"))
			loaded = true;
	}
	return 0;
}

int qmp_load_state(struct vm *vm, struct error *err)
{
	json_t *events =
		json_pack("{s[{ss sb}]}", "capabilities", "capability", "events", "state", true);
	if (qmp_execute(vm, "migrate-set-capabilities", events, NULL, err) < 0)
		return -1;
	if (load_state(vm, deadline_in(VMM_REPLY_TIMEOUT), err) < 0)
		return give_up(vm, "load", err);
	return 0;
}
