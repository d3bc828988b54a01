"""The database, which is the only truth: rows, their state changes, jobs and the outbox."""
