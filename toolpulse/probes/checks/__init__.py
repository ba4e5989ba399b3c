"""Whether a target's reply meets a probe's expectation."""
