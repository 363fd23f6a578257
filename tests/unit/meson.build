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
  'control/executor': fake_server,
  'control/lifecycle': [],
  'control/placement': [],
  'control/timers': fake_server,
  'egress/gateway': [],
  'egress/policy': [],
  'egress/policy_properties': [],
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
    'store/accounts.c', 'store/builds.c', 'store/cluster.c', 'store/expiry.c', 'store/sandboxes.c',
    'store/secrets.c', 'store/sessions.c', 'store/snapshots.c', 'store/templates.c',
  ),
  'store/wal_index': files('support/scratch.c'),
}
link_args = {'wal_index': ['-Wl,--wrap=fd_write_at']}
foreach path, extra : units
  folder = path.split('/')[0]
  name = path.split('/')[1]
  program = executable('test_' + name, folder / 'test_' + name + '.c', 'support/unit.c', extra,
    include_directories: [includes, 'support'], dependencies: [daemon, gateway, cmocka],
    link_args: link_args.get(name, []), build_by_default: sanitized)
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
