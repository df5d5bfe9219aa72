"""The control symbols, which have the same ids in every vocabulary."""

PAD, UNK, BOS, EOS = range(4)

# No sentence contains the ids below this one, so no output layer gives them any probability.
FIRST_OUTPUT = EOS
