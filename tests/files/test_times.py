from datetime import UTC, datetime

import pytest

from streetveil.files.times import parse_time_s


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-25T14:30:05.2Z",
        "2026:03:25 14:30:05.2",
        "2026/3/25 16:30:05.2+02:00",
        "25.03.2026 14:30:05,2",
        "03/25/2026 2:30:05.2 pm",
        "Wed, 25 Mar 2026 14:30:05.2 GMT",
        " 20260325T143005.2 ",
    ],
)
def test_every_unambiguous_spelling_is_the_same_moment(text):
    assert parse_time_s(text) == datetime(2026, 3, 25, 14, 30, 5, 200_000, UTC).timestamp()


@pytest.mark.parametrize("text", ["03/04/2026", "2026-03-25 14:30 CST", "soon", "", "9" * 30])
def test_what_could_be_two_moments_or_none_is_refused(text):
    with pytest.raises(ValueError, match=r"."):
        parse_time_s(text)
