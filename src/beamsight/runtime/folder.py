"""A MODEL as one whole: its card lists every other file with a checksum."""

import hashlib
from pathlib import Path

from beamsight.runtime import card as names
from beamsight.runtime.card import CARD_FILE, ModelCard
from beamsight.support.errors import BeamsightError
from beamsight.support.outputs import FileKind, FolderKind, files_matching

CHECKPOINT = FileKind("a checkpoint", rb'.{8}\{"__metadata__":\{"(key|facts)":')
"""What an unfinished training keeps beside the folder: safetensors with these two facts."""


def seal(card: ModelCard, draft: Path) -> None:
    """Write the card into a new model's folder, with the checksum of each file that is there."""
    files = sorted(set(files_matching(draft, ".*")) - {draft / CARD_FILE})
    checksums = {file.relative_to(draft).as_posix(): _sha256(file) for file in files}
    sealed = card.model_copy(update={"checksums": checksums})
    (draft / CARD_FILE).write_text(sealed.model_dump_json(indent=1), encoding="utf-8")


def verify(card: ModelCard, folder: Path) -> None:
    """Refuse a file that is not the card's own. One that is absent is missed only when needed."""
    for name, checksum in card.checksums.items():
        if (path := folder / name).is_file() and _sha256(path) != checksum:
            raise BeamsightError(
                f"{path}: is damaged or of another model: its checksum is not that in {CARD_FILE}"
            )


def file_names(card: ModelCard) -> set[str]:
    """The files that the model was written with, but for its card."""
    if card.format_version > 1:
        return set(card.checksums)
    written = {names.SPLIT_FILE, names.BASELINES_FILE}
    if card.size:
        written |= {names.GRAPH_FILE, names.WEIGHTS_FILE, names.FRONT_ENDS_FILE, names.HISTORY_FILE}
    if card.method == "fusion" and "sweep" in card.sensors and card.noise_db is not None:
        written.add(names.PROBING_FILE)
    return written


def _own_files(folder: Path) -> list[Path]:
    try:
        own = file_names(ModelCard.read(folder)) | {CARD_FILE}
    except BeamsightError:
        return []
    present = files_matching(folder, ".*")
    return [file for file in present if file.relative_to(folder).as_posix() in own]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


MODEL_FOLDER = FolderKind("a model", _own_files)
