"""What worked with the release still does: names, arguments, keys, flags and routes."""

import json

import pytest
from release.surface import breaks, surface
from release.survey import FIXTURES, Survey
from support import put, streetveil
from web.listeners import listener

# No doc ever showed these, and CHANGELOG.md says what to use instead.
REMOVED = ("python / Settings / .cutoffs",)
RELEASED = {
    path: facts
    for path, facts in json.loads((FIXTURES / "surface.json").read_text()).items()
    if not path.startswith(REMOVED)
}


def test_nothing_public_is_gone_moved_or_newly_required(tmp_path):
    survey, apis = Survey.copied(tmp_path), {}
    for name, started in (
        ("review", survey.review()),
        ("appeals", survey.appeals()),
        ("serve", listener("serve", "--workers", 1)),
    ):
        with started as (_, http):
            assert http.get("/").status_code == 200
            apis[name] = http.get("/openapi.json").json()
    assert breaks(RELEASED, surface(apis)) == []


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({"python / new": {}, "python / new / first": {"position": 0, "required": True}}, []),
        ({"python / blur_files / new": {}}, []),
        ({"python / blur_files / out": {"position": 1}}, []),
        ({"python / blur_files / out": None}, ["is gone"]),
        ({"python / blur_files / out": {"position": 2, "required": True}}, ["has moved"]),
        ({"python / blur_files / model": {"required": True}}, ["is now required"]),
        ({"python / blur_files / new": {"required": True}}, ["is now required"]),
    ],
)
def test_what_counts_as_a_break(change, found):
    changed = {path: facts for path, facts in (RELEASED | change).items() if facts is not None}
    assert breaks(RELEASED, changed) == [f"{next(iter(change))} {one}" for one in found]


def test_every_recipe_key_is_still_taken(tmp_path):
    """A recipe is checked before its files are opened, so missing one shows that it passed."""
    text = (FIXTURES / "recipe.toml").read_text()

    def error_of(recipe, status):
        path = put(tmp_path / "recipe.toml", recipe)
        return streetveil("train", "--recipe", path, "-o", tmp_path / "own", status=status).stderr

    assert "No such file" in error_of(text, 1)
    assert "unheard_of" in error_of(f"unheard_of = 1\n{text}", 2)
