policy_sources = files('address.c', 'credentials.c', 'policy.c', 'schemas.c', 'selector.c', 'verdict.c')
