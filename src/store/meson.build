store_sources = files(
  'accounts.c', 'activity.c', 'audit.c', 'audit_detail.c', 'audit_shares.c', 'blobs.c', 'builds.c',
  'copy.c', 'db.c', 'leases.c', 'libpq.c', 'members.c', 'migrations.c', 'operations.c', 'parcel.c',
  'parcel_index.c', 'parcel_pages.c', 'parcel_sweep.c', 'parcel_transfer.c', 'pg_dial.c',
  'pg_link.c', 'pg_notices.c', 'pg_pool.c', 'pg_server.c', 'pg_target.c', 'policies.c', 'pools.c',
  'ports.c', 'postgres.c', 'quotas.c', 'retention.c', 's3.c', 's3_address.c', 's3_sign.c',
  's3_xml.c', 'sandboxes.c', 'sealing.c', 'secrets.c', 'sessions.c', 'snapshots.c', 'sqlite.c',
  'sqlite_connection.c', 'table.c', 'templates.c', 'tickets.c', 'whereabouts.c',
)
