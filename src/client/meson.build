client_sources = files(
  'client.c',
  'event_source.c',
  'events.c',
  'input.c',
  'mount_text.c',
  'policy_flags.c',
  'policy_suggestion.c',
  'selector_text.c',
  'shortage.c',
  'step_text.c',
)
