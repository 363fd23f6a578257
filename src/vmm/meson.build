vmm_sources = files(
  'cpu.c',
  'driver.c',
  'firecracker.c',
  'platform_name.c',
  'private_pages.c',
  'qemu.c',
  'qmp.c',
  'saved_pages.c',
  'vmm.c',
)
