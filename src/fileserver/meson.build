# These need only libc.
fileserver_sources = files(
  'guest.c',
  'api/archives.c', 'api/contents.c', 'api/drafts.c', 'api/names.c', 'api/paths.c',
  'api/records.c', 'api/service.c',
  'volume/erase.c', 'volume/held.c', 'volume/ledger.c', 'volume/metadata.c', 'volume/volume.c',
  'volume/walk.c',
)
