"""Raw contexts to numbers."""

from feint.features.block import Block, read_block
from feint.features.encoder import Encoder
from feint.features.keys import MAX_DEPTH, MAX_FEATURES
from feint.features.reader import Context, Reader, Row, context_of, entries, refuse_infinite
from feint.features.vocabulary import Vocabulary

__all__ = [
    "MAX_DEPTH",
    "MAX_FEATURES",
    "Block",
    "Context",
    "Encoder",
    "Reader",
    "Row",
    "Vocabulary",
    "context_of",
    "entries",
    "read_block",
    "refuse_infinite",
]
