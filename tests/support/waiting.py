import time

LONGEST_PAUSE = 0.5


def wait_for(condition, seconds=90, what="a condition"):
    """The first true value of `condition()`. Asking may be costly, so it slows down as time passes."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"waited {seconds} s for {what}"
        time.sleep(min(0.02 + waited / 20, LONGEST_PAUSE))
    return value
