"""The user's data folder, which holds a copy of every hide from all of their deliveries."""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import platformdirs

from streetveil.errors import UnwritableError
from streetveil.files.checksums import hash_values
from streetveil.files.storage import StoragePath
from streetveil.workspace.store import LEDGER_TABLE, Store


def data_folder() -> Path:
    """Where the data folder is, or would be."""
    named = os.environ.get("STREETVEIL_HOME")
    return Path(named).absolute() if named else platformdirs.user_data_path("streetveil", False)


def work_folder_for(file: StoragePath) -> Path:
    """The work folder of an output that is one file, since the file's own folder may be public."""
    return data_folder() / "work" / hash_values(file.canonical())[:16]


@dataclass(frozen=True)
class Holding:
    """What the data folder holds of one delivery. `work` is where its work folder last was."""

    id: str
    work: str
    pictures: int
    hides: int
    requests: int
    undone: int


class Home(Store):
    """The rows that hide something, and those that end a row. It has no pixels and no messages."""

    FORMAT: ClassVar[int] = 1
    TABLES: ClassVar[str] = (
        f"{LEDGER_TABLE} CREATE TABLE deliveries (id TEXT PRIMARY KEY, work BLOB NOT NULL);"
    )
    REMEDY: ClassVar[str] = (
        "It holds a copy of every hide. Move it away, and run a job or `streetveil review` for each"
        " delivery, which copies its hides there again."
    )

    @classmethod
    def find(cls, make: bool = False) -> "Home | None":
        """Open the user's copy of hides. Return None if there is none, and none is made."""
        path = data_folder() / "hides.sqlite"
        with suppress(OSError, UnwritableError):
            if make:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if make or path.exists():
                return cls.open(path)
        return None

    def list_holdings(self) -> list[Holding]:
        """Count the rows of each delivery that has any, or that has its work folder here."""
        is_place = "row LIKE '%\"place\":{%'"
        query = f"""
            SELECT delivery, work,
                count(DISTINCT CASE WHEN hides AND instr(subject, ':') = 0 AND NOT {is_place}
                    THEN subject END),
                total(hides AND NOT {is_place}), total({is_place}), count(undoes)
            FROM ledger LEFT JOIN deliveries ON deliveries.id = delivery GROUP BY delivery
            UNION ALL SELECT id, work, 0, 0, 0, 0 FROM deliveries
            WHERE id NOT IN (SELECT delivery FROM ledger) ORDER BY 2"""
        with self.connect() as database:
            rows = database.execute(query).fetchall()
        return [
            Holding(id_, os.fsdecode(work or b""), *map(int, rest)) for id_, work, *rest in rows
        ]

    def erase_pictures(self, subjects: Collection[str]) -> int:
        """Erase the rows about some pictures, and count them."""
        return self._erase(f"subject IN ({','.join('?' * len(subjects))})", *subjects)

    def erase_delivery(self, holding: Holding) -> int:
        """Erase a delivery's rows and count them. If its work folder is here, that goes too."""
        count = self._erase("delivery = ?", holding.id)
        with self.transaction() as database:
            database.execute("PRAGMA secure_delete = ON")
            database.execute("DELETE FROM deliveries WHERE id = ?", (holding.id,))
        if (work := Path(holding.work)).parent == self.path.parent.resolve() / "work":
            shutil.rmtree(work, ignore_errors=True)
        return count

    def _erase(self, where: str, *values: str) -> int:
        with self.connect() as database:
            count = database.execute(f"DELETE FROM ledger WHERE {where}", values).rowcount
            # Deleted rows stay readable in the file until it is rebuilt.
            database.execute("VACUUM")
        return count
