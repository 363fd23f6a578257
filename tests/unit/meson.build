cmocka = dependency('cmocka')
fake_server = files('support/fake_clock.c', 'support/fake_node.c', 'support/fake_server.c',
  'support/scratch.c')
units = {
  'base/dockerfile': [],
  'base/fiber': [],
  'base/frame': [],
  'base/h1': [],
  'base/multipart': [],
  'base/schema': [],
  'base/tar': [],
  'base/values': [],
  'control/audit': [],
  'control/excerpt': [],
  'control/executor': fake_server,
  'control/lifecycle': [],
  'control/placement': [],
  'control/signature': [],
  'control/thinning': [],
  'control/timers': fake_server,
  'control/tree_diff': [],
  'egress/gateway': [],
  'egress/policy': [],
  'egress/policy_properties': [],
  'egress/recording': [],
  'node/archive': files('support/bucket.c', 'support/scratch.c'),
  'node/checksums': files('support/scratch.c'),
  'node/local': [],
  'node/output_log': files('../../guest/agent/commands/output_log.c'),
  'node/qmp': [],
  'node/seccomp': [],
  'node/share': [],
  'node/sizing': [],
  'node/space': files('support/scratch.c'),
  'store/engines': [],
  'store/postgres': [],
  'store/remote_store': files('support/bucket.c', 'support/scratch.c'),
  'store/s3': [],
  'store/s3_server': files('support/scratch.c'),
  'store/slow_queries': [],
  'store/store': files(
    'store/accounts.c', 'store/builds.c', 'store/cluster.c', 'store/events.c', 'store/expiry.c',
    'store/histories.c', 'store/sandboxes.c', 'store/secrets.c', 'store/sessions.c',
    'store/snapshots.c', 'store/templates.c',
  ),
  'store/wal_index': files('support/scratch.c'),
}
# The functions that a test replaces.
replaced = {
  'excerpt': ['fiber_share'],
  'recording': ['fiber_share', 'fiber_spawn'],
  'tree_diff': ['build_sandbox_follow', 'build_sandbox_spawn', 'fiber_share', 'file_link_ask',
    'file_link_more', 'file_link_open', 'file_link_skip_rest', 'guest_list_page', 'guest_mkdir',
    'guest_open', 'guest_read', 'guest_write'],
  'wal_index': ['fd_write_at'],
}
foreach path, extra : units
  folder = path.split('/')[0]
  name = path.split('/')[1]
  link_args = []
  foreach function : replaced.get(name, [])
    link_args += '-Wl,--wrap=' + function
  endforeach
  program = executable('test_' + name, folder / 'test_' + name + '.c', 'support/unit.c', extra,
    include_directories: [includes, 'support'], dependencies: [daemon, gateway, cmocka],
    link_args: link_args, build_by_default: sanitized)
  priority = name in ['postgres', 's3'] ? 1 : 0 # the longest start first
  if name in ['audit', 'engines', 'postgres', 'slow_queries', 'store']
    test(name, find_program('../postgres'), args: ['with', program], timeout: 300,
      priority: priority)
  else
    test(name, program, timeout: 300,
      priority: priority)
  endif
endforeach

test('check_includes', find_program('python3'), args: ['-B', files('test_check_includes.py')])
