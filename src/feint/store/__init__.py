"""The decision service's durable record, on SQLite or PostgreSQL: loops, events and models."""
