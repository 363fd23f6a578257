net_sources = files('relay.c', 'resolver.c', 'socket.c', 'stream.c', 'throttle.c')
