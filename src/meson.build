foreach folder : ['api', 'archive', 'base', 'build', 'cli', 'client', 'cluster', 'command', 'control',
  'fileserver', 'gateway', 'http', 'image', 'jail', 'launcher', 'loopfs', 'mcp', 'net', 'node',
  'policy', 'schema', 'server', 'share', 'store', 'vmm', 'wire']
  subdir(folder)
endforeach

seccomp = dependency('libseccomp')
libraries = [dependency('libuv'), dependency('openssl'), dependency('jansson'),
  dependency('ldns'), meson.get_compiler('c').find_library('wslay')]

# Needs only libc: it is all that the guest's agent links.
core = static_library('core', archive_sources, base_core_sources, wire_core_sources,
  include_directories: includes)

share = static_library('share', share_sources, include_directories: includes)
fileserver = declare_dependency(link_with: [
  static_library('fileserver', fileserver_sources, include_directories: includes), share, core])

decompressors = [dependency('zlib'), dependency('libzstd'), dependency('liblzma'),
  meson.get_compiler('c').find_library('bz2')]
decompress = declare_dependency(dependencies: decompressors,
  link_with: static_library('decompress', decompress_sources, include_directories: includes))

# What the launcher and the resizer share with the root phase of `airlock serve`.
privileged = static_library('privileged', installation_sources, jail_sources, loopfs_sources,
  include_directories: includes, dependencies: seccomp)

launcher_libraries = [dependency('libmnl'), dependency('libnftables'), seccomp]
imager_libraries = [decompress, dependency('ext2fs'), dependency('com_err')]

# What the daemon shares with the gateway.
common = static_library('common', base_sources, http_sources, net_sources, policy_sources,
  schema_sources, wire_sources, include_directories: includes, dependencies: libraries)

gateway_libraries = [libraries, dependency('libnghttp2'), dependency('zlib'),
  dependency('libbrotlidec'), dependency('libzstd')]
gateway_library = static_library('gateway', gateway_sources, http2_sources,
  include_directories: includes, dependencies: gateway_libraries)

gateway = declare_dependency(link_with: [gateway_library, common, core],
  dependencies: gateway_libraries)

# Only its header: store/libpq.c loads it.
libpq = dependency('libpq').partial_dependency(compile_args: true, includes: true)

daemon_libraries = [libraries, dependency('sqlite3'), dependency('libxxhash'), decompress, seccomp]
daemon_libraries += libpq

embedded = []
foreach name, path : {
  'llms_txt': 'api/native/llms.txt',
  'mcp_tools_json': 'mcp/tools.json',
}
  embedded += custom_target(name, input: path, output: name + '.c',
    command: ['xxd', '-i', '-n', name, '@INPUT@', '@OUTPUT@'])
endforeach

daemon_library = static_library('daemon', api_sources, build_sources, client_sources,
  cluster_sources, command_sources, control_sources, mcp_sources, node_sources, server_sources,
  store_sources, vmm_sources, console_files, embedded,
  include_directories: includes, dependencies: daemon_libraries)

daemon = declare_dependency(link_with: [daemon_library, privileged, common, share, core],
  dependencies: daemon_libraries)
