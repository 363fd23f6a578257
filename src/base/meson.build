# These need only libc.
base_core_sources = files(
  'alloc.c', 'bytes.c', 'clock.c', 'error.c', 'fd.c', 'file.c', 'flow.c', 'glob.c', 'interface.c',
  'log.c', 'subprocess.c', 'temp_file.c', 'text.c',
)

base_sources = files(
  'cipher.c', 'duration.c', 'encoding.c', 'fiber.c', 'id.c', 'json.c', 'metrics.c', 'parallel.c',
  'signals.c', 'task.c', 'ticker.c', 'watch.c',
)
