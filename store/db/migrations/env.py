"""Alembic's environment, which runs on the connection that store.db.migrate hands it."""

from alembic import context

from wheelgate.store.db.schema import tables

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=tables,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
