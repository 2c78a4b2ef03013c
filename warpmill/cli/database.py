"""Commands that look after the database."""

import typer

from warpmill.cli import options as o

database = typer.Typer(help="Look after the database.", no_args_is_help=True, rich_markup_mode=None)


@database.command()
def upgrade(db: o.Db = None, broker: o.UnusedBroker = None) -> None:
    """Create the schema, or bring it up to this version's."""
    from warpmill.models import schema
    from warpmill.models.database import Database

    before, latest = schema.upgrade(Database(o.settings_from(db).database_url)), schema.REVISIONS[-1]
    print(f"the schema is at {latest} already" if before == latest else f"the schema is now at {latest}")
