# These need only libc.
archive_sources = files('pack.c', 'tar_entry.c', 'tar_pax.c', 'tar_read.c', 'tar_write.c', 'unpack.c')

decompress_sources = files('decompress.c')
