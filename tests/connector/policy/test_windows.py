from hypothesis import given
from hypothesis import strategies as st

from connector.policy.history import History, Hole
from connector.policy.windows import ExportCoverage, reach
from slackmodel.spans import Span, subtract, union

spans = st.lists(st.builds(Span, st.integers(1, 30), st.integers(1, 30)), max_size=4)


def times(*groups):
    return {time for group in groups for span in group for time in range(span.since, span.until)}


@given(spans, spans)
def test_spans_are_sets_of_times(a, b):
    assert (times(union(a)), times(subtract(a, b))) == (times(a), times(a) - times(b))


@given(spans.filter(times), spans, spans)
def test_every_time_inside_is_covered_or_named_and_never_both(covered, between, damaged):
    found = reach(History(), ExportCoverage(union(covered), union(between), union(damaged)))
    inside = set(range(found.history.since, found.history.as_of))
    named = times(found.not_exported, found.damaged, found.unaccounted)
    assert named & inside == inside - times(covered)


def test_an_export_closes_the_hole_that_a_fetch_left():
    fetched = History(0, 90, 80, 90, 90, (Hole(10, 50),))
    assert reach(fetched, ExportCoverage((Span(5, 30),))).history.holes == (Hole(29, 50),)
    assert reach(fetched, ExportCoverage((Span(5, 50),))).history.holes == ()
