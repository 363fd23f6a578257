policy_sources = files(
  'address.c',
  'aws_authorization.c',
  'credentials.c',
  'exclusive.c',
  'git.c',
  'neighbours.c',
  'path.c',
  'policy.c',
  'request.c',
  'schemas.c',
  'selector.c',
  'verdict.c',
)
