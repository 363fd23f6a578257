# These need only libc.
wire_core_sources = files('fields.c', 'frame.c', 'lock_ranges.c', 'packet.c', 'user_spec.c')

wire_sources = files('gateway_protocol.c', 'recording.c')
