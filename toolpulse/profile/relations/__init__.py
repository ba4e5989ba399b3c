"""Relations: yes-or-no statements about one call, such as "`date` equals the argument `date`".

They are learned as Daikon learns invariants. A few calls propose every candidate that they meet, and later
calls put the candidates on trial. One that holds, and is seen to have had many chances to fail, becomes a
signal of the vocabulary, whose breaks the fast test watches. Only paths, counts and short checksums are kept.
"""
