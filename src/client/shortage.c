#include "client/shortage.h"

#include "base/clock.h"

#define SIZE_TIMEOUT SECONDS(10)

struct remedy {
	const char *field, *flag;
};

static const struct remedy more_memory = { "memory_mib", "--memory" };
static const struct remedy more_disk = { "disk_mib", "--disk" };

static bool holds_any(struct bytes output, const char *const *phrases)
{
	for (; output.len && *phrases; phrases++)
		if (memmem(output.at, output.len, *phrases, strlen(*phrases)))
			return true;
	return false;
}

/* strerror's words lack their first letter, which some languages put in lower case. The others
 * are those of Python and Java, of C++, and of Node. */
void complaints_note(struct complaints *complaints, struct bytes output)
{
	bool lacks_space = holds_any(output, STRINGS("o space left on device"));
	if (lacks_space && holds_any(output, STRINGS("/dev/shm/")))
		complaints->no_memory = true;
	else if (lacks_space)
		complaints->no_space = true;
	if (holds_any(output, STRINGS("annot allocate memory", "MemoryError", "std::bad_alloc",
				      "heap out of memory")))
		complaints->no_memory = true;
}

/* Twice the present size, or a larger one that the sandbox is waiting for. */
static struct path larger_size(const json_t *sandbox, const char *field)
{
	int64_t now = json_get_int(json_object_get(sandbox, "resolved_resources"), field);
	int64_t pending = json_get_int(json_object_get(sandbox, "pending_resources"), field);
	if (now <= 0 || now > INT32_MAX)
		return path_of("SIZE");
	long long mib = pending > now ? pending : 2 * now;
	return mib % 1024 ? path_of("%lldM", mib) : path_of("%lldG", mib / 1024);
}

/* Firecracker adds memory while the guest runs, and memory that is pending is what it could not. */
static bool needs_restart(const struct remedy *remedy, const json_t *sandbox)
{
	if (remedy != &more_memory)
		return false;
	if (json_is_object(json_object_get(sandbox, "pending_resources")))
		return true;
	return !text_equal(json_get_text(sandbox, "vmm"), "firecracker");
}

static void add_advice(struct client *client, const struct ended_command *command,
		       const char *problem, const struct remedy *remedy, struct strings *advice)
{
	struct path route = path_of("/v1/sandboxes/%s", command->sandbox_id);
	struct client_request request = { "GET", route.text, .timeout = SIZE_TIMEOUT };
	json_auto_t *sandbox = NULL;
	client_call(client, &request, &sandbox, &(struct error){ 0 });
	struct path size = larger_size(sandbox, remedy->field);
	if (command->has_own_sandbox)
		strings_add(advice, "%s; for more, run it with %s %s", problem, remedy->flag,
			    size.text);
	else
		strings_add(advice, "%s; for more: airlock resize %s%s %s %s", problem,
			    needs_restart(remedy, sandbox) ? "--restart " : "", remedy->flag,
			    size.text, command->sandbox_id);
}

static bool has_failed(const struct ended_command *command)
{
	return json_get_int(command->exit, "exit_code") != 0;
}

/* Returns NULL if there is none, as the next does. */
static const char *memory_problem(const struct ended_command *command)
{
	if (json_get_bool(command->exit, "oom_killed"))
		return "the sandbox ran out of memory, and a process of this command was killed";
	if (has_failed(command) && command->complaints.no_memory)
		return "the sandbox may have too little memory for this command";
	return NULL;
}

/* A full disk that has not troubled the command is no news. */
static const char *disk_problem(const struct ended_command *command)
{
	bool has_complained = command->complaints.no_space;
	if (json_get_bool(command->exit, "disk_full") && (has_failed(command) || has_complained))
		return "the sandbox's disk is full";
	if (has_failed(command) && has_complained)
		return "the sandbox's disk may be too small for this command";
	return NULL;
}

void shortage_advise(struct client *client, const struct ended_command *command,
		     struct strings *advice)
{
	const char *of_memory = memory_problem(command);
	if (of_memory)
		add_advice(client, command, of_memory, &more_memory, advice);
	const char *of_disk = disk_problem(command);
	if (of_disk)
		add_advice(client, command, of_disk, &more_disk, advice);
}
