"""Which words of a hit matched the query."""

from videoprose.pipeline.outputs.moment_index import matched_words
from videoprose.pipeline.search import Hit
from videoprose.pipeline.search.ranking import WORD, words_of

BEFORE_MATCH, LONGEST = 40, 140  # characters of speech or on-screen text that are shown


def matched_parts(query: str, hit: Hit) -> dict[str, list[str]]:
    """Return those of a hit's texts that matched, each in pieces of which every second one is a matching word."""
    texts = {"sentence": hit.sentence, "speech": hit.speech, "screen_text": hit.screen_text.replace("\n", " · ")}
    wanted = words_of(query)
    if not wanted:
        return {}
    words = list({word for text in texts.values() for word in WORD.findall(text)})
    matching = {word for word, count in zip(words, matched_words(wanted, words), strict=True) if count}
    parts = {}
    for name, text in texts.items():
        spans = [found.span() for found in WORD.finditer(text) if found[0] in matching]
        if spans:
            parts[name] = _pieces(text, spans, (0, len(text)) if name == "sentence" else _excerpt(text, spans[0]))
    return parts


def _excerpt(text: str, match: tuple[int, int]) -> tuple[int, int]:
    """Return the start and the end of a few whole words around a match."""
    start = 0 if match[0] <= BEFORE_MATCH else text.find(" ", match[0] - BEFORE_MATCH, match[0]) + 1 or match[0]
    if len(text) - start <= LONGEST:
        return start, len(text)
    return start, max(match[1], text.rfind(" ", start, start + LONGEST))


def _pieces(text: str, matches: list[tuple[int, int]], shown: tuple[int, int]) -> list[str]:
    position, end = shown
    pieces = []
    for match_start, match_end in matches:
        if match_end <= end:
            pieces += [text[position:match_start], text[match_start:match_end]]
            position = match_end
    pieces.append(text[position:end])
    if shown[0] > 0:
        pieces[0] = f"…{pieces[0]}"
    if end < len(text):
        pieces[-1] += "…"
    return pieces
