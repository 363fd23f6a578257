# `airlock serve` uses these too.
installation_sources = files('cgroup.c', 'installation.c')

# The rest but main.c, so that tests can link them.
launcher_sources = files(
  'capture.c', 'cell.c', 'cell_network.c', 'cell_root.c', 'extents.c', 'requests.c', 'usage.c', 'volumes.c',
)
