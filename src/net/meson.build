net_sources = files(
  'dns_stream.c',
  'endpoint.c',
  'relay.c',
  'resolver.c',
  'route.c',
  'socket.c',
  'stream.c',
  'throttle.c',
)
