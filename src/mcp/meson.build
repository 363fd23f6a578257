mcp_sources = files(
  'clip.c',
  'protocol.c',
  'session.c',
  'tool_files.c',
  'tool_history.c',
  'tool_run.c',
  'tool_sandboxes.c',
  'toolbox.c',
)
