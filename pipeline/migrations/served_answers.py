"""The second release kept a served model's answers without their server. They are taken to be the folder's last's."""

from pathlib import Path

from videoprose.common.files import read_text, write_text
from videoprose.pipeline.migrations import old_keys

SERVER = ".old-server"


def record_server(settings: old_keys.Settings, folder: Path) -> None:
    if settings.get("endpoint"):
        write_text(folder / SERVER, settings["endpoint"])
        migrate(settings, folder)


def migrate(settings: old_keys.Settings, folder: Path) -> None:
    """Rename the journal of these served settings. Answers to a user's own prompt were cut short, and are left."""
    if not (settings.get("endpoint") and (folder / SERVER).exists()):
        return
    if settings["endpoint"] == read_text(folder / SERVER) and settings["prompt"] == old_keys.SERVED_PROMPT:
        old_name = old_keys.served_captions_journal(settings, with_endpoint=False)
        for old in filter(Path.exists, [folder / "captions" / old_name, folder / "05_captions/journals" / old_name]):
            old.rename(old.with_name(old_keys.served_captions_journal(settings, with_endpoint=True)))
