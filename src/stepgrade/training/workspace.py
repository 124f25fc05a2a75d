"""The folder beside the output in which a run works, so that the output changes only at the end."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import ValidationError

from stepgrade.errors import OutputError
from stepgrade.runs.settings import differences
from stepgrade.training.result import RESULT_FILE, TrainingResult


class Workspace:
    def __init__(self, output: str | Path) -> None:
        self.output = Path(output).expanduser().resolve()
        self.folder = self.output.parent / f"{self.output.name}.partial"
        self.progress = self.folder / "progress.pt"
        self.best = self.folder / "best.pt"
        self.cache = self.folder / "cache"
        self.staging = self.folder / "checkpoint"
        self._settings = self.folder / "stepgrade_run.json"
        self._lock = self.folder / "stepgrade_run.lock"
        self._previous = self.folder / "previous"

    def check_output(self) -> None:
        """Only a checkpoint of ours is ever replaced."""
        if self.output.is_mount() or Path.cwd().is_relative_to(self.output):
            raise OutputError(f"{self.output} cannot be replaced whole. Name a new folder in it.")
        if self.output.is_file():
            raise OutputError(f"{self.output} is a file. Name a folder for the checkpoint.")
        if _has_files(self.output) and not (self.output / RESULT_FILE).is_file():
            raise OutputError(
                f"{self.output} holds files that `stepgrade train` did not write. "
                "Name a new or empty folder."
            )
        if _has_files(self.folder) and not (self._settings.exists() or self._lock.exists()):
            raise OutputError(f"{self.folder} is in the way. Move it, or name another output.")

    def finished(self, settings: dict[str, Any], overwrite: bool) -> TrainingResult | None:
        """The result in the output, if it came from these settings."""
        if overwrite or not _has_files(self.output):
            return None
        remedy = "Name another folder, or pass --overwrite to replace it once training succeeds."
        try:
            result = TrainingResult.model_validate_json((self.output / RESULT_FILE).read_bytes())
        except ValidationError as error:
            raise OutputError(f"{self.output} already holds a checkpoint. {remedy}") from error
        if changed := differences(result.settings, settings):
            raise OutputError(f"{self.output} holds another checkpoint ({changed[0]}). {remedy}")
        return result

    @contextmanager
    def claimed(self, settings: dict[str, Any], overwrite: bool) -> Iterator[None]:
        """Hold the folder for a run. It stays behind only if there is work in it to resume."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._lock).acquire(timeout=0)
        except Timeout as error:
            raise OutputError(f"Another run is training into {self.output}.") from error
        try:
            with lock:
                self._start(settings, overwrite)
                yield
        finally:
            if not any(path.exists() for path in (self.progress, self.cache, self._previous)):
                shutil.rmtree(self.folder)

    def _start(self, settings: dict[str, Any], overwrite: bool) -> None:
        if self._previous.exists() and not self.output.exists():  # killed between two renames
            self._previous.rename(self.output)
        before = json.loads(self._settings.read_bytes()) if self._settings.exists() else {}
        if changed := differences(before, settings):
            if self.progress.exists() and not overwrite:
                raise OutputError(
                    f"{self.folder} holds an unfinished run with other settings ({changed[0]}). "
                    "Repeat its command to resume it, or pass --overwrite to start again."
                )
            self._clear()
            with atomically(self._settings) as file:
                file.write_text(json.dumps(settings))

    def publish(self) -> None:
        """Put the staged checkpoint in the output's place."""
        for weights in self.staging.rglob("*.safetensors"):  # written for their owner alone
            shutil.copymode(self.staging / RESULT_FILE, weights)
        shutil.rmtree(self._previous, ignore_errors=True)
        if self.output.exists():
            self.output.rename(self._previous)
        self.staging.rename(self.output)
        self._clear()

    def _clear(self) -> None:
        self.progress.unlink(missing_ok=True)
        self.best.unlink(missing_ok=True)
        for folder in (self.cache, self.staging, self._previous):
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    draft = path.with_suffix(".draft")
    yield draft
    with draft.open("r+b") as file:
        os.fsync(file.fileno())
    draft.replace(path)


def _has_files(folder: Path) -> bool:
    return folder.is_dir() and any(folder.iterdir())
