"""Files in, one table type and one log type out."""
