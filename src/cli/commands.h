/* The subcommands. Each takes the arguments after its name and returns the exit status. */
#pragma once

typedef int subcommand(char **argv);

subcommand manual_main; /* it is given no event loop */
subcommand run_main, exec_main, create_main, ls_main, rm_main;
subcommand pause_main, suspend_main, wake_main, stop_main, kill_main, start_main;
subcommand keys_create_main, keys_ls_main, keys_revoke_main, orgs_create_main, orgs_ls_main;
subcommand orgs_quota_main, node_ls_main, node_drain_main, node_undrain_main, node_rm_main;
subcommand policy_get_main, policy_set_main, policy_allow_main, policy_reset_main, audit_main;
subcommand secret_set_main, secret_ls_main, secret_rm_main;
subcommand mcp_main;
subcommand e2b_env_main, e2b_template_main;
subcommand fork_main, rollback_main, stats_main, events_main;
subcommand logs_main, completion_main, complete_main;
subcommand snapshot_create_main, snapshot_ls_main, snapshot_rm_main, snapshot_schedule_main;
subcommand shell_main, attach_main, sessions_ls_main, sessions_rm_main;
subcommand cp_main, files_ls_main, files_stat_main, files_cat_main, files_write_main,
	files_mkdir_main, files_rm_main, files_mv_main, files_watch_main, files_track_main,
	files_untrack_main, files_changed_main;
subcommand port_forward_main, port_open_main, port_close_main, port_ls_main;
subcommand template_import_main, template_build_main, template_save_main, template_ls_main,
	template_inspect_main, template_set_main, template_tag_main, template_rm_main,
	template_prune_main;
