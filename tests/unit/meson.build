cmocka = dependency('cmocka')
fake_server = files('fake_clock.c', 'fake_node.c', 'fake_server.c', 'scratch.c')
units = {
  'audit': [],
  'checksums': files('scratch.c'),
  'remote_store': files('bucket.c', 'scratch.c'),
  'dockerfile': [],
  'engines': [],
  'executor': fake_server,
  'fiber': [],
  'frame': [],
  'gateway': [],
  'h1': [],
  'lifecycle': [],
  'local': [],
  'multipart': [],
  'output_log': files('../../guest/agent/commands/output_log.c'),
  'archive': files('bucket.c', 'scratch.c'),
  'placement': [],
  'policy': [],
  'policy_properties': [],
  'postgres': [],
  'qmp': [],
  's3': [],
  's3_server': files('scratch.c'),
  'schema': [],
  'seccomp': [],
  'share': [],
  'sizing': [],
  'slow_queries': [],
  'space': files('scratch.c'),
  'store': files(
    'store/accounts.c', 'store/builds.c', 'store/cluster.c', 'store/expiry.c', 'store/sandboxes.c',
    'store/secrets.c', 'store/sessions.c', 'store/snapshots.c', 'store/templates.c',
  ),
  'tar': [],
  'timers': fake_server,
  'values': [],
  'wal_index': files('scratch.c'),
}
link_args = {'wal_index': ['-Wl,--wrap=fd_write_at']}
foreach name, extra : units
  program = executable('test_' + name, 'test_' + name + '.c', 'unit.c', extra,
    include_directories: includes, dependencies: [daemon, gateway, cmocka],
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
