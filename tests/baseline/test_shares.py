import numpy as np
import pytest

from toolpulse.baseline.shares import Shares


@pytest.mark.parametrize("seed", range(5))
def test_it_holds_what_a_plain_matrix_would(seed):
    rng, plain, shares = np.random.default_rng(seed), np.zeros((4, 1), "<f2"), Shares([], 4)
    for step in rng.integers(6, size=300).tolist():
        slots, cells = (np.flatnonzero(rng.random(size) < 0.7) for size in plain.shape)
        if step < 2:
            slot, row = rng.integers(len(plain)), rng.choice([0, 1, 1, 0.3], plain.shape[1])
            plain[slot] = row
            shares.write(slot, row)
        elif step == 2:
            plain[slots[:, None], cells[::3]] = 0
            shares.erase(slots, cells[::3])
        elif step == 3:
            plain = np.pad(plain, ((0, int(len(plain) < 9)), (0, 6)))
            shares.add_slots(len(plain) - shares.slots)
            shares.widen(plain.shape[1])
        elif step == 4 and len(cells):
            plain = plain[:, cells]
            shares.keep_cells(cells)
        else:
            assert (shares.columns(slots, cells) == plain[slots][:, cells]).all()
            shares = Shares([shares.encoded(slot) for slot in range(len(plain))], 0)
        assert (shares.rows(np.arange(len(plain))) == plain).all()
