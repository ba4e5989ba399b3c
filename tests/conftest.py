import gc

# The collector would otherwise go over every loaded library again and again, for a tenth of the tests' time.
gc.set_threshold(100_000)
