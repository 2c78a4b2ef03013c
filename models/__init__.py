"""The database: the ledger of all work, and the stored rows. No other package imports SQLAlchemy."""
