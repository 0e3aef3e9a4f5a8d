"""A served model's answers, which were kept without their server. They are taken to be the folder's last server's."""

from pathlib import Path

from videoprose.common.files import digest, read_text, write_text
from videoprose.models.served import PROMPT
from videoprose.pipeline.families.base import Family
from videoprose.pipeline.families.served import ASKING, Served, answers_journal

SERVER = ".old-server"


def note_server(family: Served, folder: Path) -> None:
    if family.own.endpoint:
        write_text(folder / SERVER, family.own.endpoint)
        migrate(family, folder)


def migrate(family: Family, folder: Path) -> None:
    """A model's at a time, since journals are named by digests. Answers to a user's own prompt were cut short."""
    if not (isinstance(family, Served) and (folder / SERVER).exists()):
        return
    if (family.own.endpoint, family.own.prompt) == (read_text(folder / SERVER), PROMPT) and not family.own.fields:
        name = f"{digest(['served', family.own.model_dump(include=ASKING)])}.jsonl"
        for old in filter(Path.exists, [folder / "captions" / name, folder / "05_captions/journals" / name]):
            old.rename(old.with_name(answers_journal(family.own)))
