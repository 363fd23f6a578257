# These need only libc.
base_core_sources = files(
  'alloc.c', 'bytes.c', 'clock.c', 'draft.c', 'error.c', 'fd.c', 'file.c', 'flow.c', 'glob.c',
  'interface.c', 'log.c', 'subprocess.c', 'text.c',
)

base_sources = files(
  'cipher.c', 'crew.c', 'duration.c', 'encoding.c', 'fiber.c', 'id.c', 'json.c', 'metrics.c',
  'signals.c', 'task.c', 'ticker.c', 'watch.c',
)
