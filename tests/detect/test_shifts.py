from tests.support.stored import incident
from toolpulse.detect.shifts import describe_shift
from toolpulse.profile.vocabulary import Aspect


def test_a_leap_is_told_by_its_own_values_while_most_calls_are_from_before_it():
    [finding] = incident("a").findings
    describe_shift(finding, Aspect.NUMBER, {30: 0.7, 50: 0.3}, {30: 1.0})
    usual, now = (float(text.partition("–")[0]) for text in (finding.before, finding.after))
    assert "about 1000× larger" in finding.summary
    assert 900 < now / usual < 1100
