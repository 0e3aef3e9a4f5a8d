"""Counted nouns for messages."""


def plural(count: int, one: str, many: str | None = None) -> str:
    """Return a count with the words that agree with it: "1 video", "1,200 videos".

    Give `many` where adding an "s" isn't enough, as with a verb: `plural(count, "video is", "videos are")`.
    """
    if count == 1:
        return f"1 {one}"
    return f"{count:,} {many or one + 's'}"
