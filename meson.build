project('airlock', 'c',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true',
                    'b_lto=true'])

add_project_arguments(
  '-D_GNU_SOURCE', '-DAIRLOCK_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wformat=2', '-Wvla', '-Wmissing-prototypes', '-fstack-protector-strong',
  '-fstack-clash-protection',
  # Fibers switch stacks in a way that a shadow stack would not follow.
  '-fcf-protection=branch',
  # Callbacks need not use every parameter, and table rows leave out what is zero.
  '-Wno-unused-parameter', '-Wno-missing-field-initializers',
  language: 'c')
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')
sanitized = get_option('b_sanitize') != 'none'
if sanitized
  add_project_arguments('-fno-sanitize-recover=all', language: 'c')
else
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif

includes = include_directories('src', 'guest')
subdir('console')
subdir('src')

# Listed here, because a subdir would be built among the guest's images in build/guest.
agent_sources = files(
  'guest/agent/connections.c',
  'guest/agent/identity.c',
  'guest/agent/input.c',
  'guest/agent/link.c',
  'guest/agent/loop.c',
  'guest/agent/main.c',
  'guest/agent/requests.c',
  'guest/agent/stream.c',
  'guest/agent/activity.c',
  'guest/agent/usage.c',
  'guest/agent/commands/cgroups.c',
  'guest/agent/commands/output.c',
  'guest/agent/commands/output_log.c',
  'guest/agent/commands/process.c',
  'guest/agent/commands/shell.c',
  'guest/agent/commands/spawn.c',
  'guest/agent/commands/thrashing.c',
  'guest/agent/commands/users.c',
  'guest/agent/environment/environment.c',
  'guest/agent/environment/environment_files.c',
  'guest/agent/environment/java_trust.c',
  'guest/agent/environment/java_watch.c',
  'guest/agent/environment/key_store.c',
  'guest/agent/environment/settings.c',
  'guest/agent/environment/trust.c',
  'guest/agent/environment/variables.c',
  'guest/agent/files/contents.c',
  'guest/agent/files/entries.c',
  'guest/agent/files/fingerprints.c',
  'guest/agent/files/mounts.c',
  'guest/agent/files/names.c',
  'guest/agent/files/records.c',
  'guest/agent/files/ring.c',
  'guest/agent/files/service.c',
  'guest/agent/files/session.c',
  'guest/agent/files/tracker.c',
  'guest/agent/files/uncached.c',
  'guest/agent/files/watcher.c',
  'guest/agent/files/watching.c',
  'guest/agent/shares/shares.c',
  'guest/agent/shares/client/cache.c',
  'guest/agent/shares/client/calls.c',
  'guest/agent/shares/client/client.c',
  'guest/agent/shares/client/connection.c',
  'guest/agent/shares/client/contents.c',
  'guest/agent/shares/client/dispatch.c',
  'guest/agent/shares/client/handles.c',
  'guest/agent/shares/client/invalidator.c',
  'guest/agent/shares/client/kernel.c',
  'guest/agent/shares/client/locks.c',
  'guest/agent/shares/client/mount.c',
  'guest/agent/shares/client/names.c',
  'guest/agent/shares/client/nodes.c',
  'guest/agent/shares/client/session.c',
  'guest/agent/system/block_groups.c',
  'guest/agent/system/boot.c',
  'guest/agent/system/disk.c',
  'guest/agent/system/disk_growth.c',
  'guest/agent/system/engines.c',
  'guest/agent/system/init.c',
  'guest/agent/system/memory_growth.c',
  'guest/agent/system/modules.c',
  'guest/agent/system/stale_files.c',
  'guest/agent/system/systemd.c',
)

executable('airlock', cli_sources, include_directories: includes, dependencies: daemon)
executable('airlock-launcher', 'src/launcher/main.c', launcher_sources,
  include_directories: includes, link_with: [privileged, core], dependencies: launcher_libraries)
executable('airlock-gateway', 'src/gateway/main.c', include_directories: includes,
  dependencies: gateway)
executable('airlock-imager', imager_sources, include_directories: includes,
  link_with: core, dependencies: imager_libraries)
executable('airlock-fileserver', 'src/fileserver/main.c', include_directories: includes,
  dependencies: fileserver)
executable('airlock-resizer', 'src/loopfs/main.c', include_directories: includes,
  link_with: [privileged, core], dependencies: seccomp)
# The API reference in docs/ is made from what this prints.
executable('openapi-document', 'src/api/native/print_openapi.c', include_directories: includes,
  dependencies: daemon, build_by_default: sanitized)
if not sanitized
  executable('airlock-agent', agent_sources, include_directories: includes, link_with: core,
    pie: false, link_args: '-static',
    dependencies: meson.get_compiler('c').find_library('resolv', static: true))
endif

# `airlock agent` and `airlock template stock` look for these beside the program.
foreach folder : ['agents', 'templates']
  custom_target(folder, output: folder, build_by_default: true,
    command: ['ln', '-sfn', meson.project_source_root() / folder, '@OUTPUT@'])
endforeach

# The container image is built without these.
if import('fs').is_dir('tests')
  subdir('tests/unit')
  subdir('tests/fuzz')
  executable('simulated-nodes', 'bench/simulated_nodes.c', include_directories: includes,
    dependencies: daemon, build_by_default: false)
endif
