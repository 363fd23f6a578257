http_sources = files(
  'channel.c',
  'envelope.c',
  'h1.c',
  'h1_body.c',
  'h1_channel.c',
  'h1_write.c',
  'message.c',
  'multipart.c',
  'range.c',
  'server.c',
  'server_call.c',
  'sigv4.c',
  'sse.c',
  'tls.c',
  'tls_context.c',
  'tunnel.c',
  'url.c',
  'websocket.c',
  'websocket_handshake.c',
)

# Only the gateway speaks HTTP/2.
http2_sources = files(
  'h2.c',
  'h2_frames.c',
  'h2_stream.c',
)
