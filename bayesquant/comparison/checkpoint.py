"""Keeping a study's finished trials in a folder of JSON files, so that it can resume."""

import json
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from bayesquant.support.files import replacing

FORMAT = 1
SETTINGS_FILE = "study.json"

type Record = dict[str, Any]


class Checkpoint:
    """A folder that belongs to one study. Nothing is written until a batch of trials is finished."""

    def __init__(self, folder: str | PathLike[str], settings: dict[str, Any]) -> None:
        """A `random_state` of None among the settings takes the stored one."""
        self._folder, self.settings = Path(folder), {"format": FORMAT, **settings}
        file = self._folder / SETTINGS_FILE
        if not file.is_file():
            if self._folder.is_file() or any(self._folder.glob("[!.]*")):
                raise ValueError(
                    f"{folder} exists and is not a study's checkpoint. Name a new or empty folder."
                )
            self._folder.mkdir(parents=True, exist_ok=True)
            return
        stored = _read(file, lambda content: isinstance(content, dict), "Name another folder.")
        if self.settings["random_state"] is None:
            self.settings["random_state"] = stored.get("random_state")
        if changed := [name for name, value in self.settings.items() if stored.get(name) != value]:
            raise ValueError(
                f"The checkpoint {folder} holds a study that differs in its {', '.join(changed)}. "
                "Resume it with the same data and settings, or name another folder."
            )

    def adopt_seed(self, fresh: int) -> int:
        """The study's seed: the one given or stored, or else the fresh one."""
        if self.settings["random_state"] is None:
            self.settings["random_state"] = fresh
        return self.settings["random_state"]

    def _file(self, first_trial: int) -> Path:
        return self._folder / f"trials-{first_trial:06}.json"

    def load(self, first_trial: int) -> list[Record] | None:
        """The batch that starts at this trial, if it was finished."""
        if not self._file(first_trial).exists():
            return None

        def is_batch(content: Any) -> bool:
            return content[0]["trial"] == first_trial

        return _read(self._file(first_trial), is_batch, "Delete it to run those trials again.")

    def save(self, records: list[Record]) -> None:
        if not (self._folder / SETTINGS_FILE).exists():
            _write(self._folder / SETTINGS_FILE, self.settings)
        _write(self._file(records[0]["trial"]), records)


def _write(file: Path, content: Any) -> None:
    with replacing(file) as scratch:
        scratch.write_text(json.dumps(content), encoding="utf-8")


def _read(file: Path, is_sound: Callable[[Any], bool], advice: str) -> Any:
    try:
        content = json.loads(file.read_text(encoding="utf-8"))
        if is_sound(content):
            return content
    except (ValueError, LookupError, TypeError):
        pass
    raise ValueError(f"The checkpoint's file {file} is damaged. {advice}")
