/* The client commands. Each takes the arguments after its name and returns the exit status. */
#pragma once

typedef int subcommand(char **argv);

/* accounts.c */
subcommand keys_create_main, keys_ls_main, keys_revoke_main;
subcommand orgs_create_main, orgs_ls_main, orgs_quota_main;

/* agent.c */
subcommand agent_main;

/* approvals.c */
subcommand approvals_main, approve_main, reject_main;

/* audit.c */
subcommand audit_main;

/* builds.c */
subcommand template_import_main, template_build_main, template_save_main;

/* cp.c */
subcommand cp_main;

/* df.c */
subcommand df_main;

/* e2b.c */
subcommand e2b_env_main;

/* events.c */
subcommand events_main;

/* stock.c */
subcommand template_stock_main;

/* files.c */
subcommand files_ls_main, files_stat_main, files_cat_main, files_write_main;
subcommand files_mkdir_main, files_rm_main, files_mv_main, files_watch_main;
subcommand files_track_main, files_untrack_main, files_changed_main;

/* history.c */
subcommand history_main;

/* mcp.c */
subcommand mcp_main;

/* mount.c */
subcommand mount_main, unmount_main;

/* nodes.c */
subcommand node_ls_main, node_cordon_main, node_uncordon_main, node_drain_main, node_undrain_main,
	node_rm_main;

/* observe.c */
subcommand stats_main, logs_main;

/* policy.c */
subcommand policy_get_main, policy_set_main, policy_allow_main, policy_deny_main,
	policy_remove_main, policy_suggest_main, policy_reset_main;

/* port_forward.c and ports.c */
subcommand port_forward_main, port_open_main, port_close_main, port_ls_main;

/* recording.c */
subcommand rewind_main, replay_main;

/* repo.c */
subcommand diff_main, pull_main, push_main;

/* resize.c */
subcommand resize_main;

/* run.c */
subcommand run_main, exec_main, shell_main;

/* sandboxes.c */
subcommand create_main, ls_main, rm_main;
subcommand pause_main, suspend_main, wake_main, stop_main, kill_main, start_main;

/* secrets.c */
subcommand secret_set_main, secret_ls_main, secret_rm_main;

/* sessions.c */
subcommand attach_main, sessions_ls_main, sessions_rm_main;

/* snapshots.c */
subcommand fork_main, rollback_main;
subcommand snapshot_create_main, snapshot_ls_main, snapshot_rm_main, snapshot_schedule_main;

/* ssh.c */
subcommand ssh_main, ssh_config_main, ssh_proxy_main;

/* templates.c */
subcommand template_ls_main, template_inspect_main, template_set_main;
subcommand template_tag_main, template_rm_main, template_prune_main;

/* volumes.c */
subcommand volume_create_main, volume_ls_main, volume_inspect_main, volume_resize_main;
subcommand volume_rm_main;

/* webhooks.c */
subcommand webhook_create_main, webhook_ls_main, webhook_failures_main, webhook_rm_main;
