policy_sources = files(
  'address.c',
  'credentials.c',
  'exclusive.c',
  'git.c',
  'path.c',
  'policy.c',
  'request.c',
  'schemas.c',
  'selector.c',
  'verdict.c',
)
