"""A copy of the delivery that the release made."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from support import streetveil
from web.listeners import listener

FIXTURES = Path(__file__).with_name("fixtures")
FROZEN = FIXTURES / "survey"


@dataclass(frozen=True)
class Survey:
    """Its records name the place where it was made, so each command is told where it is now."""

    root: Path

    @classmethod
    def copied(cls, folder):
        return cls(shutil.copytree(FROZEN, folder / "survey"))

    @property
    def originals(self):
        return self.root / "originals"

    @property
    def out(self):
        return self.root / "blurred"

    @property
    def work(self):
        return self.root / "blurred.work"

    def blur(self, *more):
        inputs = ("--config", "config.toml", "--poses", "poses.csv", "--edits", "edits.json")
        streetveil(
            "blur", "originals", "-o", "blurred", *inputs, "--workers", 1, *more, cwd=self.root
        )

    def verify(self, status=0):
        return streetveil("verify", self.originals, self.out, "--workers", 1, status=status).stdout

    def review(self):
        return listener("review", self.work, "--originals", self.originals, "--published", self.out)

    def appeals(self):
        return listener("appeals", self.work, "--published", self.out)
