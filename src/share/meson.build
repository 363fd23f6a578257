# These need only libc.
share_sources = files('contents.c', 'locks.c', 'names.c', 'open_files.c', 'requests.c', 'session.c',
  'tree.c', 'folder/folder.c', 'folder/git_guard.c', 'folder/watches.c')
