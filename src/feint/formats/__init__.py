"""Files in, one table type and one log type out."""

from feint.formats.batch import Batch, Event, Offer
from feint.formats.builtin import builtin_tables
from feint.formats.log import Log
from feint.formats.log_reader import read_log
from feint.formats.table import Query, Table
from feint.formats.table_reader import read_table

__all__ = [
    "Batch",
    "Event",
    "Log",
    "Offer",
    "Query",
    "Table",
    "builtin_tables",
    "read_log",
    "read_table",
]
