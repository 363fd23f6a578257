# All but main.c, so that tests can link them.
gateway_sources = files(
  'daemon.c', 'decoder.c', 'dns.c', 'encoded.c', 'evidence.c', 'exchange.c', 'inject.c',
  'intercept.c', 'loans.c', 'mask.c', 'needles.c', 'origins.c', 'proxy.c', 'screen.c',
  'screen_websocket.c', 'sniff.c', 'tcp.c', 'udp.c', 'uplink.c', 'uses.c', 'vet.c',
)
