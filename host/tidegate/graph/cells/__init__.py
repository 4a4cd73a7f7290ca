"""Finding the LSTMs, GRUs and RNNs that a model spells out in elementary operations.

``rows``, ``sums``, ``curves`` and ``equations`` read one step backwards from its result, and
``masks`` and ``steps`` find what it hands on. ``loops`` replaces a Loop or Scan of such steps, and
``chains`` and ``rewrite`` an unrolled or single one. A tensor is only ever replaced by one that
has the same values, so whatever is not understood is left as it was.
"""
