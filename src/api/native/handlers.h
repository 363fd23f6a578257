/* The handlers that the route table names. */
#pragma once

#include "api/native/request.h"
#include "store/tables/operations.h"
#include "store/tables/sandboxes.h"

typedef int handler(struct request *request, struct error *err);

handler get_health, get_readiness, get_openapi, get_system;
handler create_sandbox, list_sandboxes, get_sandbox, change_sandbox, get_operation;
handler create_command, renew_attach, list_processes, get_process, kill_process, signal_process,
	write_process;
handler create_session, list_sessions, get_session, revoke_session, stream_events, attach_socket;
handler stat_file, list_files, read_file, write_file, write_files, mkdir_file, remove_file,
	rename_file;
handler download_file, upload_file, download_archive, upload_archive;
handler enable_changes, disable_changes, list_changes;
handler list_ports, set_port, proxy_session;
handler update_sandbox, get_network_policy, list_audit;
handler create_template, list_templates, get_template, update_template, delete_template;
handler set_tag, delete_tag, delete_variant, prune_templates;
handler start_build, list_builds, get_build, upload_context, cancel_build;
handler create_secret, list_secrets, get_secret, rotate_secret, revoke_secret, refuse_reference;
handler put_pool, list_pools, delete_pool;
handler create_org, list_orgs, create_key, list_keys, revoke_key, get_quota, put_quota;
handler list_nodes, drain_node, remove_node;
handler get_metrics, get_logs, get_guide;
bool opens_metrics(const struct request *request); /* with its bearer, which is no API key */

handler create_snapshot, list_snapshots, get_snapshot, delete_snapshot, schedule_snapshots;
handler fork_sandbox, roll_back, set_timeout;
handler get_operation_events, stream_lifecycle, get_stats, stream_metrics;
enum { OF_ANY_SANDBOX, OF_ONE_SANDBOX };
enum { PORT_OPEN, PORT_CLOSED };
enum { OWN_TEMPLATE, SHARED_TEMPLATE };

/* A request to a port's host name, which is never the API's. */
struct grant;
int connect_by_name(struct request *request, struct grant *grant, struct error *err);

json_t *resources_view(const struct resources *resources);
int read_resources(const json_t *body, struct resources *size,
		   struct error *err); /* UNSET if absent */

/* The 202, after any wait that was asked for. `children` is NULL but for a fork. */
int reply_accepted(struct request *request, const struct operation *accepted, json_t *children,
		   struct error *err);

/* For a command's create that asked for the stream as its reply. False if nothing was sent. */
bool stream_new_command(struct request *request, const char *session_id, const char *token,
			json_t *command);
