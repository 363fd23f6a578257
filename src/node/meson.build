node_sources = files(
  'agent.c', 'artifacts.c', 'capacity.c', 'cells.c', 'checksums.c', 'conduit.c', 'depot.c',
  'depot_folders.c', 'depot_shared.c', 'disk_room.c', 'disk_watch.c', 'gateway_kit.c',
  'gateway_link.c', 'gateway_requests.c', 'instance.c', 'local.c', 'local_console.c',
  'local_images.c', 'local_processes.c', 'local_sandboxes.c', 'local_snapshots.c', 'local_states.c',
  'local_takeover.c', 'machine.c', 'machine_files.c', 'machine_save.c', 'manifest.c', 'node.c',
  'platform_choice.c', 'pool.c', 'template_cache.c', 'warming.c',
)
