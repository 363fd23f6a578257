# The fuzz target includes the sources that it must reach into, and links these.
layer_sources = files('changes.c', 'copies.c', 'delta.c', 'growth.c', 'layers.c', 'names.c',
  'oci.c', 'paths.c')
imager_sources = layer_sources + files('ext4.c', 'main.c', 'questions.c')
