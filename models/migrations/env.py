"""Run by Alembic, on the connection that `schema.upgrade` hands it."""

from alembic import context

from warpmill.models.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
