#include "fake_node.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "node/null_node.h"

static struct fake_node *fake_of(struct node *node)
{
	return container_of(node, struct fake_node, node);
}

struct fake_machine *fake_node_find(struct fake_node *fake, const char *id)
{
	FOREACH(machine, fake->machines)
		if (text_equal(machine->id, id))
			return machine;
	return NULL;
}

static struct fake_machine *find_or_add(struct fake_node *fake, const char *id)
{
	struct fake_machine *machine = fake_node_find(fake, id);
	if (!machine)
		machine = fake_node_find(fake, "");
	if (!machine)
		abort();
	text_copy(machine->id, id);
	return machine;
}

static void crash_if_asked(struct fake_node *fake, const char *name, bool has_acted)
{
	if (!text_equal(fake->crashing, name) || fake->crashes_after_acting != has_acted)
		return;
	fake->crashing = NULL;
	fake->calls_under_way = 0;
	_exit(FAKE_CRASH_STATUS);
}

/* Notes the call, and does to it what the test has asked for. */
static int enter_call(struct fake_node *fake, const char *name, struct error *err)
{
	size_t used = strlen(fake->calls);
	text_format(fake->calls + used, sizeof(fake->calls) - used, "%s%s", used ? " " : "", name);
	crash_if_asked(fake, name, false);

	fake->calls_under_way++;
	fake->most_under_way = greater(fake->most_under_way, fake->calls_under_way);
	do
		fiber_sleep(1); /* as a real call would, so that another could overlap it */
	while (text_equal(fake->hanging, name));
	fake->calls_under_way--;

	if (text_equal(fake->failing, name))
		return error_set(err, ERR_INTERNAL, "the fake %s has failed", name);
	return 0;
}

static size_t count_holding_room(const struct fake_node *fake)
{
	size_t count = 0;
	FOREACH(machine, fake->machines)
		count += machine->holds_room;
	return count;
}

static int take_room(struct fake_node *fake, struct fake_machine *machine, struct error *err)
{
	if (!machine->holds_room && count_holding_room(fake) >= fake->room) {
		error_set(err, ERR_CAPACITY, "the fake node has no memory left");
		err->errnum = ENOMEM;
		return -1;
	}
	machine->holds_room = true;
	return 0;
}

static void attach(struct node *node, const struct node_owner *owner)
{
	fake_of(node)->owner = owner;
}

static void describe(struct node *node, struct node_info *info)
{
	*info = (struct node_info){
		.id = LOCAL_NODE,
		.ready = true,
		.has_room = true,
		.disk_is_low = fake_of(node)->disk_is_low,
		.disk_has_recovered = !fake_of(node)->disk_is_low,
	};
}

static int inspect(struct node *node, const char *sandbox, struct node_report *report,
		   struct error *err)
{
	const struct fake_machine *machine = fake_node_find(fake_of(node), sandbox);
	*report = (struct node_report){ .state = machine ? machine->state : NODE_ABSENT };
	report->lacks_room = machine && machine->state == NODE_RUNNING && machine->lacks_disk;
	if (machine && machine->most_memory_mib) {
		report->size = (struct vm_size){ .vcpu = 1, .memory_mib = machine->memory_mib };
		report->most_memory_mib = machine->most_memory_mib;
	}
	return 0;
}

static bool make_room(struct node *node, const struct vm_size *size, const struct strings *leaving)
{
	return count_holding_room(fake_of(node)) - leaving->count < fake_of(node)->room;
}

static int reserve(struct node *node, const char *sandbox, const struct vm_size *size,
		   struct error *err)
{
	return take_room(fake_of(node), find_or_add(fake_of(node), sandbox), err);
}

static int reserve_fork(struct node *node, const char *sandbox, const char *snapshot,
			const struct strings *children, struct error *err)
{
	return 0;
}

static int create(struct node *node, const char *sandbox, const struct node_source *source,
		  struct error *err)
{
	struct fake_node *fake = fake_of(node);
	if (enter_call(fake, "create", err) < 0)
		return -1;
	find_or_add(fake, sandbox)->state = NODE_RUNNING;
	crash_if_asked(fake, "create", true);
	return 0;
}

static const struct effect {
	const char *name;
	enum node_state state;
} effects[] = {
	[NODE_PAUSE] = { "pause", NODE_PAUSED },
	[NODE_WAKE] = { "wake", NODE_RUNNING },
	[NODE_SUSPEND] = { "suspend", NODE_SUSPENDED },
	[NODE_STOP] = { "stop", NODE_STOPPED },
	[NODE_KILL] = { "kill", NODE_STOPPED },
	[NODE_START] = { "start", NODE_RUNNING },
	[NODE_DESTROY] = { "destroy", NODE_ABSENT },
	[NODE_HOLD] = { "hold", NODE_PAUSED },
	[NODE_CLEAR_UP] = { "clear", NODE_STOPPED },
	[NODE_SET_ASIDE] = { "set-aside", NODE_ABSENT },
};

static int change(struct node *node, const char *sandbox, enum node_change what, struct error *err)
{
	struct fake_node *fake = fake_of(node);
	const struct effect *effect = &effects[what];
	if (enter_call(fake, effect->name, err) < 0)
		return -1;
	struct fake_machine *machine = find_or_add(fake, sandbox);
	if (effect->state == NODE_RUNNING && take_room(fake, machine, err) < 0)
		return -1;
	machine->state = effect->state;
	machine->holds_room = effect->state == NODE_RUNNING || effect->state == NODE_PAUSED;
	if (effect->state == NODE_ABSENT)
		*machine = (struct fake_machine){ 0 };
	crash_if_asked(fake, effect->name, true);
	return 0;
}

static int set_size(struct node *node, const char *sandbox, const struct vm_size *size,
		    struct error *err)
{
	return 0;
}

static enum growth grow_memory(struct node *node, const char *sandbox, uint64_t memory_mib,
			       struct error *err)
{
	if (enter_call(fake_of(node), "grow", err) < 0)
		return GROWTH_FAILED;
	find_or_add(fake_of(node), sandbox)->memory_mib = memory_mib;
	return GROWTH_DONE;
}

static int snapshot(struct node *node, const char *sandbox, const struct snapshot_order *order,
		    struct snapshot_report *report, struct error *err)
{
	*report = (struct snapshot_report){ .has_memory = order->with_memory };
	if (enter_call(fake_of(node), "snapshot", err) < 0)
		return -1;
	crash_if_asked(fake_of(node), "snapshot", true);
	return 0;
}

/* Every snapshot counts as one with memory. */
static int roll_back(struct node *node, const char *sandbox, const char *snapshot_id,
		     struct error *err)
{
	if (enter_call(fake_of(node), "rollback", err) < 0)
		return -1;
	find_or_add(fake_of(node), sandbox)->state = NODE_SUSPENDED;
	return 0;
}

static int enforce(struct node *node, const char *sandbox, struct error *err)
{
	return enter_call(fake_of(node), "enforce", err);
}

static int processes(struct node *node, struct process_ref ref, struct process_list *list,
		     struct error *err)
{
	const struct fake_machine *machine = find_or_add(fake_of(node), ref.sandbox);
	list->items = xzalloc(sizeof(*list->items));
	list->count = machine->running_process[0] != 0;
	list->items[0].outcome = OUTCOME_RUNNING;
	text_copy(list->items[0].id, machine->running_process);
	return 0;
}

struct fake_node *fake_node_new(void)
{
	struct fake_node *fake = mmap(NULL, sizeof(*fake), PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (fake == MAP_FAILED)
		abort();
	*fake = (struct fake_node){ { &fake->ops }, null_node_ops, .room = COUNT(fake->machines) };
	fake->ops.attach = attach;
	fake->ops.describe = describe;
	fake->ops.inspect = inspect;
	fake->ops.make_room = make_room;
	fake->ops.reserve = reserve;
	fake->ops.reserve_fork = reserve_fork;
	fake->ops.create = create;
	fake->ops.change = change;
	fake->ops.set_size = set_size;
	fake->ops.grow_memory = grow_memory;
	fake->ops.snapshot = snapshot;
	fake->ops.roll_back = roll_back;
	fake->ops.enforce = enforce;
	fake->ops.processes = processes;
	return fake;
}

void fake_node_free(struct fake_node *fake)
{
	munmap(fake, sizeof(*fake));
}

void fake_node_report_change(struct fake_node *fake, const char *id)
{
	fake->owner->on_change(fake->owner->change_context, id);
}
