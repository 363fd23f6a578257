# Each target's further sources, and the functions that it replaces.
targets = {
  'agent': [[], []],
  'aws': [[], []],
  'client_hello': [[], []],
  'connect': [[], ['http_call_source', 'http_call_interrupt_on_hangup']],
  'dns': [[], ['dial_begin', 'dial_finish', 'stream_fill', 'report_allowed', 'report_failure']],
  'dockerfile': [[], []],
  'file_service': [[], []],
  'gateway_link': [[], ['neighbour_dial_soon']],
  'git': [[], []],
  'http': [[], []],
  'http2': [[], []],
  'launcher': [launcher_sources, ['cell_limit_files', 'cell_start', 'cell_start_gateway',
    'cgroup_process_of', 'cgroup_raise_memory', 'cgroup_remove', 'cgroup_set_yielding',
    'pidfd_send_signal', 'usage_describe']],
  'layers': [layer_sources, []],
  'mask': [[], []],
  'multipart': [[], []],
  'policy': [[], []],
  'recording': [[], []],
  'share': [[], []],
  'snapshot': [[], []],
  'websocket': [[], []],
}

# Without libFuzzer, a target replays its seeds as a test.
with_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('c_args')
frame = static_library('fuzz', 'fuzz.c', with_libfuzzer ? [] : 'replay.c',
  include_directories: includes, build_by_default: sanitized)
seeds = custom_target('seeds', output: 'seeds', build_by_default: sanitized,
  input: ['seeds/__main__.py', 'seeds/files.py', 'seeds/network.py', 'seeds/shares.py',
    'seeds/wire.py'],
  command: [find_program('python3'), '-B', '@INPUT0@', '@OUTPUT@'])

programs = []
foreach name, parts : targets
  link_args = with_libfuzzer ? ['-fsanitize=fuzzer'] : []
  foreach replaced : parts[1] + ['random_fill']
    link_args += '-Wl,--wrap=' + replaced
  endforeach
  program = executable('fuzz_' + name, 'fuzz_' + name + '.c', parts[0],
    include_directories: includes, link_whole: frame, link_args: link_args,
    dependencies: [daemon, gateway, fileserver, launcher_libraries, imager_libraries],
    build_by_default: sanitized)
  if sanitized
    test('fuzz_' + name, program, args: seeds.full_path() / name, depends: seeds, timeout: 300)
  endif
  programs += program
endforeach
alias_target('fuzzers', programs, seeds)
