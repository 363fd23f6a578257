control_sources = files(
  'access.c', 'accounts.c', 'attachment.c', 'audit.c', 'authority.c', 'borrowers.c', 'broadcast.c',
  'census.c',
  'control.c', 'custody.c', 'file_changes.c', 'file_link.c', 'fleet.c', 'fleet_node.c', 'garbage.c',
  'guest_files.c', 'hibernation.c', 'idle_policy.c', 'images.c', 'joining.c', 'keeper.c',
  'leases.c', 'lifecycle.c', 'limits.c', 'membership.c', 'news.c', 'nodes.c', 'orphans.c',
  'placement.c', 'policies.c', 'pools.c', 'ports.c', 'processes.c', 'queue.c', 'quotas.c',
  'reasons.c', 'replay.c', 'report.c', 'room.c', 'round.c', 'runner.c', 'runner_settings.c',
  'runner_snapshots.c', 'sandboxes.c', 'secrets.c', 'sessions.c', 'snapshots.c', 'templates.c',
  'tenants.c', 'tickets.c', 'upkeep.c', 'vault.c', 'visits.c', 'workbench.c',
)
