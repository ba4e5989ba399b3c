"""Polite failures, lost labels and changed characters."""

import random

import msgspec
import pytest

from benchmarks.simulation import Bench, changed
from tests.support.histories import ONSET, after, before, healthy, run, settings
from tests.support.sessions import (
    article,
    at,
    listing,
    only_finding,
    record,
    sessions,
    sessions_until,
    status,
    words,
)
from toolpulse.calls import DAY, HOUR, MINUTE

REFUSALS = {
    "Try again in": lambda rng, _: f"The service is resting. Try again in {rng.randint(2, 90)} minutes.",
    "Kontingent": lambda rng, _: f"Ihr Kontingent ist aufgebraucht (Vorgang {rng.getrandbits(40):x}a1).",
    "请在": lambda rng, _: f"请求过于频繁,请在{rng.randint(2, 90)}秒后重试",
    "ничего не найдено": lambda _, asked: f"По запросу {asked['query']} ничего не найдено",
    "Please sign in": lambda rng, _: f"Please sign in again to go on, dear {words(rng, 1)}, and then retry.",
    "N/A": lambda *_: "N/A",
    "allowance": lambda rng, _: {"message": "The allowance is used up", "wait": rng.randrange(99)},
}


def refusal(rng, asked):
    return REFUSALS["Try again in"](rng, asked)


def relabelled(rng, asked):
    return listing(rng, asked).replace("Source:", "Origin:")


@pytest.mark.parametrize("usual", [listing, article, record, lambda *_: "Message sent"])
@pytest.mark.parametrize("quoted", REFUSALS)
def test_a_short_text_that_takes_over_is_one_page_that_quotes_it(usual, quoted):
    finding = only_finding(run(sessions(usual, 42, {30: REFUSALS[quoted]})))
    assert (finding.severity, finding.onset) == ("page", at(30))
    assert quoted in finding.summary
    assert sessions_until(finding, 30) <= 7


@pytest.mark.parametrize("reply", ["Sorry, we are closed today", {"note": "Sorry, we are closed today"}])
def test_on_a_busy_tool_the_first_report_quotes_it_and_no_other_detector_repeats_it(reply):
    calls = changed(healthy(), lambda call: setattr(call, "response", reply), ONSET, ONSET + 3 * HOUR)
    bench = run(before(calls, ONSET + 5 * MINUTE))
    assert "we are closed" in only_finding(bench).summary
    assert only_finding(bench.run(after(calls, ONSET + 5 * MINUTE))).ending == "healed"


def test_a_takeover_of_some_calls_pages_with_its_share():
    def sometimes(rng, asked):
        return rng.choice([article, refusal])(rng, asked)

    finding = only_finding(run(sessions(article, 160, {120: sometimes}, labelled=False)))
    assert (finding.kind, finding.severity) == ("takeover", "page")
    assert 0.35 < finding.share < 0.65


def test_on_a_busy_tool_a_rise_of_a_usual_text_for_nothing_found_is_one_page():
    def search(share):
        return lambda rng, asked: "Geen resultaten" if rng.random() < share else article(rng, asked)

    every = 6 * MINUTE
    finding = only_finding(run(sessions(search(0.03), 800, {600: search(0.18)}, every=every)))
    assert (finding.kind, finding.severity) == ("empty_rate", "page")
    assert "Geen resultaten" in finding.summary and sessions_until(finding, 600, every) < 120


def test_a_login_wall_is_quoted_without_its_markup():
    def wall(rng, _):
        script = f"<script>let nonce = '{words(rng, 300)}' < 1</script>"
        return f"<!DOCTYPE html><html><head>{script}</head><body><h1>Bitte anmelden &amp; weiter</h1></body>"

    finding = only_finding(run(sessions(article, 40, {30: wall})))
    assert finding.severity == "page" and finding.summary.endswith("“Bitte anmelden & weiter”")


def test_a_listing_that_is_always_asked_for_alike_is_no_status_message():
    def files(rng, _):
        return "\n".join(
            f"-rw-r--r-- 1 root {rng.randrange(999)} Jul 3 a{n}.txt" for n in range(rng.randint(1, 3))
        )

    assert only_finding(run(sessions(files, 40, {30: refusal}, request=lambda *_: {}))).severity == "page"


def test_error_texts_that_differ_take_over_together():
    finding = only_finding(run(sessions(article, 42, {30: lambda rng, _: f"IOError: {words(rng, 2, 9)}"})))
    assert "an error text" in finding.summary


def test_nothing_found_counts_as_empty_and_an_exception_as_an_error():
    def search(rng, asked):
        paths = "\n".join(f"/srv/{words(rng, 1)}/{rng.randrange(99)}.txt" for _ in range(rng.randint(1, 4)))
        return rng.choices([paths, "Keine Treffer", "OSError: kein Zugriff"], [8, 1, 1])[0]

    calls = sessions(search, 76, {60: lambda *_: "Keine Treffer"})
    bench, answers = run(calls), [call.response for call in calls]
    assert answers.count("Keine Treffer") - 3 <= status(bench).empties <= answers.count("Keine Treffer")
    assert status(bench).errors == answers.count("OSError: kein Zugriff")
    assert only_finding(bench).severity == "page"


def test_an_acknowledgement_is_neither_empty_nor_a_break():
    def editor(rng, asked):
        return article(rng, asked) if asked["command"] == "view" else f"Saved {asked['path']} without trouble"

    def asking(rng, number):
        return {"command": "view" if number < 30 else "save", "path": f"/srv/{rng.randrange(999)}"}

    assert status(run(sessions(lambda *_: "Message sent", 30))).empties == 0
    bench = run(sessions(editor, 45, request=asking))
    assert (status(bench).empties, bench.incidents("page")) == (0, [])


@pytest.mark.parametrize(
    ("usual", "later"),
    [
        ("All systems are running", "Partial outage of the search"),
        ("It is Monday in Oslo", "It is Tuesday in Oslo"),
        ("12:30 Monday 6 January", "12:30 Tuesday 7 January"),
        ("Oslo 3 C, wind 4 knots, 80 percent", "Oslo 3 C, wind calm"),
        ({"status": "All systems are running"}, {"status": "Partial outage of the search"}),
    ],
)
def test_a_polled_text_may_change_with_the_world(usual, later):
    calls = sessions(lambda *_: usual, 60, {40: lambda *_: later}, request=lambda *_: {}, labelled=False)
    assert run(calls).incidents("page") == []


def test_a_notice_that_is_added_to_small_answers_is_no_takeover():
    def noted(rng, _):
        return {"price": rng.randrange(99), "note": "This version will be retired in the spring"}

    assert run(sessions(lambda rng, _: {"price": rng.randrange(99)}, 45, {30: noted})).incidents() == []


def test_one_task_that_is_tried_again_and_again_is_no_takeover():
    def asking(rng, number):
        return {"query": words(rng, 3) if number < 30 else "the one question"}

    assert run(sessions(article, 45, {30: refusal}, request=asking)).incidents() == []


def test_a_short_outage_of_a_busy_tool_is_forgiven():
    calls = sessions(article, 1500, {1400: refusal, 1412: article}, every=15)
    assert run(calls).incidents() == []


def test_a_nightly_job_that_finds_nothing_does_not_page():
    calls = sessions(article, 4 * 24 * 20, every=3 * MINUTE)
    for call in calls:
        if 5 * HOUR <= call.time % DAY < 6 * HOUR and random.Random(call.session).random() < 0.7:
            call.response, call.agent = "There is nothing new", "nightly"
    assert run(calls).incidents("page") == []


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        ("{}\nSource: {}\n{}", "Source", "Origin"),
        ("{}\n\n## Further reading\n{}\n{}", "Further reading", "See also"),
        ("{}\n- **Цена**: {}\n{}", "Цена", "Стоимость"),
        ("{} {} (depth=4) {}", "depth", "level"),
    ],
)
def test_a_lost_mark_pages_by_name(text, old, new):
    def answer(text):
        return lambda rng, _: text.format(*(words(rng, 50, 90) for _ in range(3)))

    finding = only_finding(run(sessions(answer(text), 40, {30: answer(text.replace(old, new))})))
    assert finding.severity == "page"
    assert old in finding.summary and new in finding.summary


def test_answers_that_follow_their_arguments_are_watched_on_their_frame_alone():
    def reader(first_line, usual_label):
        def answer(rng, _):
            labels = [words(rng, 2) for _ in range(3)] + [usual_label] * (rng.random() < 0.85)
            return "\n".join([first_line, *(f"{label}: 1\n{words(rng, 30)}" for label in labels)])

        return answer

    usual = reader("# File contents", "licence")
    assert run(sessions(usual, 80, {60: reader("# File contents", "")})).incidents() == []
    renamed = only_finding(run(sessions(usual, 80, {60: reader("# File contents", "author")})))
    assert (renamed.severity, renamed.before, renamed.after) == ("warning", "licence", "author")
    assert "File contents" in only_finding(run(sessions(usual, 80, {60: reader("", "licence")}))).summary


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("garbled", lambda text: text.encode().decode("latin-1")),
        ("garbled", lambda text: text.encode().decode("ascii", "replace")),
        ("script", lambda text: text.translate(str.maketrans("abcdeilnors", "абцдеилнорс"))),
    ],
)
def test_changed_characters_warn(kind, change):
    def answer(rng, asked):
        return f"café {article(rng, asked)}"

    finding = only_finding(run(sessions(answer, 40, {30: lambda *both: change(answer(*both))})))
    assert (finding.kind, finding.severity) == (kind, "warning")


@pytest.mark.parametrize("broken", [refusal, relabelled])
def test_a_finding_heals_and_the_same_break_pages_again_as_quickly(broken):
    first, second = run(sessions(listing, 70, {30: broken, 42: listing, 60: broken})).incidents()
    assert first.resolution == "healed" and at(45) <= first.resolved_at < at(48)
    assert second.severity == "page" and sessions_until(second.findings[0], 60) <= 6


@pytest.mark.parametrize("broken", [refusal, relabelled])
def test_an_accepted_change_stays_quiet_and_its_revert_does_not_page(broken):
    calls = sessions(listing, 90, {30: broken, 70: listing})
    bench = run(before(calls, at(38)))
    bench.keep(bench.pipeline.accept({only_finding(bench).id}, at(38)))
    assert only_finding(bench.run(after(calls, at(38), at(70)))).ending == "accepted"
    assert len(bench.run(after(calls, at(70))).incidents("page")) == 1


def test_a_lasting_change_is_adopted_and_its_own_marks_are_then_watched():
    def again(rng, asked):
        return listing(rng, asked).replace("Source:", "From:")

    first, second = run(sessions(listing, 140, {30: relabelled, 130: again})).incidents()
    assert (first.resolution, second.severity) == ("adopted", "page")
    assert "Origin" in second.title


def saved_text(bench):
    [tool] = bench.pipeline.tools.values()
    kept = (tool.detection.detectors["text"], tool.detection.state.replies, bench.incidents())
    return msgspec.msgpack.encode(kept)


@pytest.mark.parametrize(("broken", "text"), [(refusal, b"resting"), (relabelled, b"Source")])
def test_shape_only_still_pages_and_keeps_no_text(broken, text):
    calls = sessions(listing, 40, {30: broken})
    hidden = Bench(settings(tools={"tool": {"shape_only": True}})).run(calls)
    assert only_finding(hidden).severity == "page"
    assert text in saved_text(run(calls)) and text not in saved_text(hidden)


def test_a_quote_holds_no_secret():
    def asking(rng, _):
        return {"query": words(rng, 3), "password": "open sesame"}

    def refused(*_):
        return "We turned down open sesame and sk_live_abcdef123456, so write to ann@example.com"

    saved = saved_text(run(sessions(article, 40, {30: refused}, request=asking)))
    assert b"We turned down" in saved
    assert not any(secret in saved for secret in (b"sesame", b"abcdef", b"ann@"))


def test_findings_are_the_same_wherever_the_batches_are_cut():
    calls = sessions(listing, 60, {30: refusal, 40: listing, 50: relabelled})
    one_by_one = Bench(settings())
    for call in calls:
        one_by_one.run([call.__copy__()])
    found = [
        [(f.id, f.detected_at, f.ended_at) for incident in bench.incidents() for f in incident.findings]
        for bench in (run(calls), one_by_one)
    ]
    assert found[0] == found[1] and len(found[0]) >= 2
