"""The seed of every fixed shuffle."""

# Not a small number: users make test logs from those, and a shuffle by the very same draws would
# sort such a log by its first column.
SHUFFLE_SEED = 0x6F1D_2B93_C7A5_E481
