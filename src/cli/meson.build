cli_sources = files(
  'accounts.c', 'audit.c', 'body.c', 'build_log.c', 'builds.c', 'calls.c', 'cluster_setup.c',
  'completion.c', 'connect.c', 'console.c', 'context.c', 'cp.c', 'daemon.c', 'data_dir.c',
  'doctor.c', 'e2b.c', 'egress_setup.c', 'enrolment.c', 'files.c', 'flags.c', 'help.c', 'hints.c',
  'key_files.c', 'logins.c', 'main.c', 'manual.c', 'mcp.c', 'migrate.c', 'nodes.c', 'observe.c',
  'parts.c', 'policy.c', 'policy_warnings.c', 'port_forward.c', 'ports.c', 'print.c', 'progress.c',
  'raw_mode.c', 'remote_path.c', 'roles.c', 'run.c', 'sandboxes.c', 'secrets.c', 'serve.c',
  'service.c', 'sessions.c', 'snapshots.c', 'stdio.c', 'templates.c', 'terminal.c',
)
