import pyarrow as pa

from tests.support.stored import START, calls, frame, open_store, window
from toolpulse.calls import WINDOW
from toolpulse.store.queries import rates
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, Subject


def test_mean_latency_leaves_out_untimed_calls_in_windows_of_format_1_too(tmp_path):
    windows = [window(START, duration_ms_sum=2000), window(START + WINDOW, duration_ms_sum=600, timed=3)]
    old = [
        calls(5, duration_ms=400),
        calls(5, start=START + 9),
        calls(9, start=START + 20, duration_ms=1, probe=True),
    ]
    with open_store(tmp_path) as store:
        store.commit({"windows": frame("windows", windows), "calls": pa.concat_tables(old)}, lambda db: None)
    subject, period = Subject("search", "default"), Period(START, START + 2 * WINDOW)
    with Reader(tmp_path) as reader:
        assert [point.mean_duration_ms for point in rates.over_time(reader, subject, period)] == [400, 200]
        assert rates.totals(reader, subject, period).mean_duration_ms == 2600 / 8
