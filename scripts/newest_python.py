#!/usr/bin/env python3
"""Try the main job on the newest Python at hand, with the newest dependencies.

A newer Python gets newer dependencies than the test suite ever sees. This looks on the PATH and in
pyenv, installs with micromamba if that is there, and steps down past any version for which a
dependency has no wheel yet.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOME = ROOT / ".venv-newest"
OLDEST_MINOR = 11
NO_WHEEL = re.compile(r"No matching distribution found for \S+|ResolutionImpossible")


def run(*command: object) -> subprocess.CompletedProcess[str]:
    """Run a command, and keep what it prints."""
    return subprocess.run([*map(str, command)], capture_output=True, text=True, check=False)


def say(text: str) -> None:
    """Print a line at once."""
    sys.stderr.write(f"{text}\n")


def minor_of(python: Path) -> int:
    """14 for Python 3.14, and 0 for one that does not run, as pyenv's shims may not."""
    version = re.match(r"Python 3\.(\d+)", run(python, "-V").stdout) if python.exists() else None
    return int(version[1]) if version else 0


def installed() -> dict[int, Path]:
    """The interpreters on this machine, by minor version."""
    found = [one for folder in os.get_exec_path() for one in Path(folder).glob("python3.[1-9]?")]
    if shutil.which("pyenv"):
        found += Path(run("pyenv", "root").stdout.strip()).glob("versions/3.[1-9]?.*/bin/python")
    return {minor_of(one): one for one in [*found, Path(sys.executable)]}


def fetched(minor: int | None) -> Path | None:
    """A Python from conda-forge, by default its newest."""
    folder = HOME / f"python-{minor or 'newest'}"
    if shutil.which("micromamba") and not (minor and minor_of(folder / "bin/python")):
        package = f"python=3.{minor}" if minor else "python"
        done = run("micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", package)
        if done.returncode:
            say(f"micromamba could not install {package}: {done.stderr.strip()[-300:]}")
    return folder / "bin/python" if minor_of(folder / "bin/python") else None


def pythons() -> Iterator[Path]:
    """One interpreter of each version that can be had, newest first."""
    known = installed()
    if newest := fetched(None):
        known.setdefault(minor_of(newest), newest)
    for minor in range(max(known), OLDEST_MINOR - 1, -1):
        if python := known.get(minor) or fetched(minor):
            yield python


def main() -> int:
    """Return the check's exit status, or 1 if it could not be run."""
    os.environ.pop("PYTHONPATH", None)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for python in pythons():
        name, minor = run(python, "-V").stdout.strip(), minor_of(python)
        own = HOME / f"venv-{minor}/bin/python"
        # Always afresh, or it would keep the dependencies of its first day.
        done = run(python, "-m", "venv", "--clear", own.parents[1])
        if done.returncode:
            say(f"Passing over {name}, which cannot make a virtual environment.")
            continue
        say(f"Installing on {name}, with the newest dependencies.")
        done = run(
            own, "-m", "pip", "install", "--no-compile", "--only-binary=:all:", f"{ROOT}[demo]"
        )
        if done.returncode and (cause := NO_WHEEL.search(done.stderr)):
            say(f"Passing over {name}: {cause[0]}")
            continue
        if done.returncode:
            say(f"{done.stderr}\nThe installation failed on {name}.")
            return 1
        with tempfile.TemporaryDirectory() as folder:
            os.environ["STREETVEIL_HOME"] = f"{folder}/home"  # Not the user's own data folder.
            status = subprocess.call([own, ROOT / "scripts/main_job.py"], cwd=folder)
        say(f"The main job {'FAILED' if status else 'works'} on {name}.")
        if minor == OLDEST_MINOR:
            say("That is the oldest that Streetveil supports: no newer Python was checked.")
        return status
    say("The main job was not checked: its dependencies could be installed on no Python.")
    return 1


if __name__ == "__main__":
    sys.exit(main())
