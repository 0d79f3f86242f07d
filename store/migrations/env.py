"""Run by alembic, on the connection that store.migrate hands it."""

from alembic import context

from store.schema import tables

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=tables,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
