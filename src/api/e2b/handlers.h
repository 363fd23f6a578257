/* The three parts of E2B's API, and the handlers that their tables of routes name. */
#pragma once

#include "api/e2b/call.h"

/* routes.c */
bool management_has_path(const char *path);
void management_serve(struct e2b_call *call, const char *path);

/* envd.c, traffic.c. For both, the call may name its sandbox already. */
bool envd_has_path(const char *path);
void envd_serve(struct e2b_call *call, const char *path);
void traffic_serve(struct e2b_call *call, uint16_t port, bool is_named_by_host);

/* sandboxes.c, listing.c, logs.c */
e2b_handler e2b_create, e2b_connect, e2b_resume, e2b_refresh, e2b_kill, e2b_pause, e2b_fork,
	e2b_set_timeout, e2b_set_retention, e2b_set_network;
e2b_handler e2b_get, e2b_list, e2b_list_running, e2b_metrics;
e2b_handler e2b_log_lines, e2b_log_entries;

/* snapshots.c, secrets.c */
e2b_handler e2b_take_snapshot, e2b_list_snapshots;
e2b_handler e2b_create_secret, e2b_list_secrets, e2b_get_secret, e2b_update_secret,
	e2b_delete_secret;

/* volumes.c, volume_files.c */
e2b_handler e2b_create_volume, e2b_list_volumes, e2b_get_volume, e2b_delete_volume;
e2b_handler e2b_stat_in_volume, e2b_change_in_volume, e2b_remove_from_volume, e2b_list_in_volume,
	e2b_make_dir_in_volume, e2b_download_from_volume, e2b_upload_to_volume;

/* templates.c, builds.c, uploads.c */
e2b_handler e2b_check_alias, e2b_get_template, e2b_get_template_with_builds, e2b_list_templates,
	e2b_list_all_templates, e2b_list_shared_templates, e2b_publish_template,
	e2b_delete_template, e2b_add_tags, e2b_remove_tags, e2b_list_tags, e2b_list_builds;
e2b_handler e2b_draft_build, e2b_start_build, e2b_build_status, e2b_offer_upload, e2b_take_upload;

/* processes.c */
e2b_handler envd_start, envd_connect, envd_list, envd_send_input, envd_stream_input,
	envd_close_stdin, envd_signal, envd_resize, envd_variables;

/* filesystem.c, watches.c, transfers.c */
e2b_handler envd_stat, envd_make_dir, envd_move, envd_list_dir, envd_remove;
e2b_handler envd_watch, envd_create_watcher, envd_poll_watcher, envd_remove_watcher;
e2b_handler envd_download, envd_upload;
