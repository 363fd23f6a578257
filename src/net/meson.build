net_sources = files('pace.c', 'relay.c', 'resolver.c', 'socket.c', 'stream.c')
