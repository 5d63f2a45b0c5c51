"""Raw contexts to numbers."""

from feint.features.block import Block, read_block
from feint.features.encoder import Encoder
from feint.features.names import entries, refuse_infinite
from feint.features.reader import Context, Row, context_of, read_context
from feint.features.rows import read_rows
from feint.features.vocabulary import Vocabulary
from feint.inputs import MAX_DEPTH, MAX_FEATURES

__all__ = [
    "MAX_DEPTH",
    "MAX_FEATURES",
    "Block",
    "Context",
    "Encoder",
    "Row",
    "Vocabulary",
    "context_of",
    "entries",
    "read_block",
    "read_context",
    "read_rows",
    "refuse_infinite",
]
