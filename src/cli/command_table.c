#include "cli/command_table.h"

#include <stdlib.h>

#include "cli/requests/connect.h"
#include "server/doctor.h"
#include "server/migrate.h"
#include "server/serve.h"

static int doctor_main(char **argv)
{
	return doctor_run(argv, connect_to_server);
}

// clang-format off
const struct command command_table[] = {
	{ NULL,       "serve",        serve_main,             "Run the server (as root)", true },
	{ NULL,       "doctor",       doctor_main,            "Check this machine, and say which isolation is in force", true },
	{ NULL,       "agent",        agent_main,             "Run a coding agent on a copy of this checkout" },
	{ NULL,       "diff",         diff_main,              "Show what has changed in its repository, or between steps" },
	{ NULL,       "pull",         pull_main,              "Bring those changes to a local branch" },
	{ NULL,       "push",         push_main,              "Send newer commits into it" },
	{ NULL,       "run",          run_main,               "Run a command in a new sandbox, then delete it" },
	{ NULL,       "create",       create_main,            "Create a sandbox and print its id" },
	{ NULL,       "exec",         exec_main,              "Run a command in a sandbox" },
	{ NULL,       "shell",        shell_main,             "Open a shell in a sandbox" },
	{ NULL,       "attach",       attach_main,            "Go back to a terminal" },
	{ NULL,       "ssh",          ssh_main,               "Run ssh on a sandbox" },
	{ NULL,       "ssh-config",   ssh_config_main,        "Print what makes NAME.airlock a host for ssh and editors" },
	{ NULL,       "ssh-proxy",    ssh_proxy_main },
	{ NULL,       "cp",           cp_main,                "Copy files to, from or between sandboxes and volumes" },
	{ NULL,       "mount",        mount_main,             "Mount a volume or a local folder in a sandbox" },
	{ NULL,       "unmount",      unmount_main,           "Unmount a volume" },
	{ NULL,       "umount",       unmount_main },
	{ NULL,       "port-forward", port_forward_main,      "Make a sandbox's ports local" },
	{ NULL,       "ls",           ls_main,                "List sandboxes" },
	{ NULL,       "ps",           ls_main },
	{ NULL,       "list",         ls_main },
	{ NULL,       "rm",           rm_main,                "Delete sandboxes" },
	{ NULL,       "pause",        pause_main,             "Freeze sandboxes in memory" },
	{ NULL,       "suspend",      suspend_main,           "Save sandboxes to disk and free their memory" },
	{ NULL,       "wake",         wake_main,              "Let paused or suspended sandboxes run on" },
	{ NULL,       "resume",       wake_main },
	{ NULL,       "stop",         stop_main,              "End sandboxes' processes and keep their disks" },
	{ NULL,       "kill",         kill_main,              "Stop sandboxes without flushing their disks" },
	{ NULL,       "start",        start_main,             "Boot stopped sandboxes from their disks" },
	{ NULL,       "resize",       resize_main,            "Change a sandbox's vCPUs, memory or disk" },
	{ NULL,       "fork",         fork_main,              "Make running copies of a sandbox" },
	{ NULL,       "rollback",     rollback_main,          "Put a sandbox back as it was in a snapshot" },
	{ NULL,       "history",      history_main,           "Show what was done in a sandbox" },
	{ NULL,       "rewind",       rewind_main,            "Put a recorded sandbox back to a step" },
	{ NULL,       "replay",       replay_main,            "Run its steps again, offline" },
	{ NULL,       "stats",        stats_main,             "Show what a sandbox uses" },
	{ NULL,       "df",           df_main,                "Show what takes disk space" },
	{ NULL,       "events",       events_main,            "Show what has happened to sandboxes" },
	{ NULL,       "logs",         logs_main,              "Print a sandbox's console" },
	{ "snapshot", "create",       snapshot_create_main,   "Save a sandbox while it runs on" },
	{ "snapshot", "schedule",     snapshot_schedule_main, "Do so periodically" },
	{ "snapshot", "ls",           snapshot_ls_main,       "List snapshots" },
	{ "snapshot", "list",         snapshot_ls_main },
	{ "snapshot", "rm",           snapshot_rm_main,       "Delete snapshots" },
	{ "template", "import",       template_import_main,   "Make a template of a container image" },
	{ "template", "build",        template_build_main,    "Build one from a Dockerfile or a recipe" },
	{ "template", "save",         template_save_main,     "Make one of a sandbox's files" },
	{ "template", "stock",        template_stock_main,    "Build one that comes with Airlock" },
	{ "template", "ls",           template_ls_main,       "List templates" },
	{ "template", "list",         template_ls_main },
	{ "template", "inspect",      template_inspect_main,  "Describe one" },
	{ "template", "set",          template_set_main,      "Set its default size and policy" },
	{ "template", "tag",          template_tag_main,      "Give it another name or tag" },
	{ "template", "rm",           template_rm_main,       "Delete templates or tags" },
	{ "template", "prune",        template_prune_main,    "Empty the build cache" },
	{ "volume",   "create",       volume_create_main,     "Make a folder that outlives sandboxes" },
	{ "volume",   "ls",           volume_ls_main,         "List volumes" },
	{ "volume",   "list",         volume_ls_main },
	{ "volume",   "inspect",      volume_inspect_main,    "Describe one" },
	{ "volume",   "resize",       volume_resize_main,     "Change its limit" },
	{ "volume",   "rm",           volume_rm_main,         "Delete volumes" },
	{ "files",    "ls",           files_ls_main,          "List a folder in a sandbox or a volume" },
	{ "files",    "stat",         files_stat_main,        "Describe a file" },
	{ "files",    "cat",          files_cat_main,         "Print a file" },
	{ "files",    "write",        files_write_main,       "Write standard input to a file" },
	{ "files",    "mkdir",        files_mkdir_main,       "Make a folder" },
	{ "files",    "rm",           files_rm_main,          "Remove a file or folder" },
	{ "files",    "mv",           files_mv_main,          "Rename one" },
	{ "files",    "watch",        files_watch_main,       "Print changes as they happen" },
	{ "files",    "track",        files_track_main,       "Record changes for later" },
	{ "files",    "changed",      files_changed_main,     "List the recorded changes" },
	{ "files",    "untrack",      files_untrack_main,     "Stop recording" },
	{ "port",     "open",         port_open_main,         "Make a port public and print its URL" },
	{ "port",     "close",        port_close_main,        "Let nobody reach it" },
	{ "port",     "ls",           port_ls_main,           "List opened and closed ports" },
	{ "sessions", "ls",           sessions_ls_main,       "List a sandbox's sessions" },
	{ "sessions", "rm",           sessions_rm_main,       "Revoke sessions" },
	{ "policy",   "get",          policy_get_main,        "Print a sandbox's network policy" },
	{ "policy",   "set",          policy_set_main,        "Replace it" },
	{ "policy",   "allow",        policy_allow_main,      "Add hosts, repositories or secrets to it" },
	{ "policy",   "deny",         policy_deny_main,       "Add deny rules to it" },
	{ "policy",   "remove",       policy_remove_main,     "Take rules out of it" },
	{ "policy",   "suggest",      policy_suggest_main,    "Print the narrowest one that covers its past" },
	{ "policy",   "reset",        policy_reset_main,      "Go back to the template's" },
	{ "secret",   "set",          secret_set_main,        "Store or rotate a secret" },
	{ "secret",   "ls",           secret_ls_main,         "List secrets" },
	{ "secret",   "list",         secret_ls_main },
	{ "secret",   "rm",           secret_rm_main,         "Revoke secrets" },
	{ NULL,       "approvals",    approvals_main,         "List the requests that wait for a person" },
	{ NULL,       "approve",      approve_main,           "Let waiting requests go" },
	{ NULL,       "reject",       reject_main,            "Refuse waiting requests" },
	{ NULL,       "audit",        audit_main,             "Show what sandboxes were allowed and denied" },
	{ "webhook",  "create",       webhook_create_main,    "Have events posted to a URL" },
	{ "webhook",  "ls",           webhook_ls_main,        "List webhooks" },
	{ "webhook",  "list",         webhook_ls_main },
	{ "webhook",  "failures",     webhook_failures_main,  "List the deliveries that have failed" },
	{ "webhook",  "rm",           webhook_rm_main,        "Delete webhooks" },
	{ NULL,       "mcp",          mcp_main,               "Give an agent sandboxes, over the Model Context Protocol" },
	{ NULL,       "e2b-env",      e2b_env_main,           "Print the variables that point E2B's SDKs here" },
	{ NULL,       "e2b-template", template_stock_main },
	{ "keys",     "create",       keys_create_main,       "Make an API key" },
	{ "keys",     "ls",           keys_ls_main,           "List API keys" },
	{ "keys",     "list",         keys_ls_main },
	{ "keys",     "revoke",       keys_revoke_main,       "Revoke API keys" },
	{ "keys",     "rm",           keys_revoke_main },
	{ "orgs",     "create",       orgs_create_main,       "Make an organisation" },
	{ "orgs",     "ls",           orgs_ls_main,           "List organisations" },
	{ "orgs",     "list",         orgs_ls_main },
	{ "orgs",     "quota",        orgs_quota_main,        "Show or change what one may have" },
	{ "node",     "ls",           node_ls_main,           "List the nodes of a cluster" },
	{ "node",     "list",         node_ls_main },
	{ "node",     "drain",        node_drain_main,        "Move a node's sandboxes to others" },
	{ "node",     "undrain",      node_undrain_main,      "Place sandboxes on it again" },
	{ "node",     "cordon",       node_cordon_main,       "Place no more sandboxes on it" },
	{ "node",     "uncordon",     node_uncordon_main,     "End a cordon" },
	{ "node",     "rm",           node_rm_main,           "Forget lost nodes" },
	{ NULL,       "migrate",      migrate_main,           "Carry this machine into a cluster (as root)", true },
	{ NULL,       "completion",   completion_main,        "Print a shell's completion script" },
	{ NULL,       "__complete",   complete_main },
	{ NULL,       "manual",       manual_main,            "Print the man page", true },
	{ 0 },
};
// clang-format on

bool command_is_in(const struct command *command, const char *group)
{
	if (!group)
		return !command->group;
	return text_equal(command->group, group);
}

const struct command *command_find(const char *group, const char *name)
{
	FOREACH_COMMAND(command)
		if (command_is_in(command, group) && text_equal(command->name, name))
			return command;
	return NULL;
}

bool command_group_exists(const char *group)
{
	FOREACH_COMMAND(command)
		if (text_equal(command->group, group))
			return true;
	return false;
}

void command_describe(const struct command *command, usage_reader *read)
{
	flags_divert_help(read);
	exit(command->main((char *[]){ "--help", NULL }));
}
