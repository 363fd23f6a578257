cmocka = dependency('cmocka')
units = {
  'fiber': [],
  'frame': [],
  'h1': [],
  'lifecycle': [],
  'output_log': files('../../guest/agent/output_log.c'),
  'seccomp': [],
  'store': [],
  'values': [],
}
foreach name, extra : units
  test(name, executable('test_' + name, 'test_' + name + '.c', extra,
    include_directories: includes, dependencies: [daemon, cmocka], build_by_default: sanitized))
endforeach
