client_sources = files(
  'client.c',
  'event_source.c',
  'events.c',
  'policy_flags.c',
  'shortage.c',
)
