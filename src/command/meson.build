command_sources = files(
  'flags.c',
  'hints.c',
  'print.c',
)
