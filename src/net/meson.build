net_sources = files(
  'dns_stream.c',
  'endpoint.c',
  'own_address.c',
  'relay.c',
  'resolver.c',
  'socket.c',
  'stream.c',
  'throttle.c',
)
