vmm_sources = files(
  'cpu.c',
  'driver.c',
  'firecracker.c',
  'private_pages.c',
  'qemu.c',
  'qmp.c',
  'saved_pages.c',
  'vmm.c',
)
