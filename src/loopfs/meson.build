# All but main.c. `airlock serve` uses these too.
loopfs_sources = files(
  'balloon.c', 'btrfs.c', 'loop_device.c', 'loopfs.c', 'move.c', 'sizing.c', 'trees.c',
)
