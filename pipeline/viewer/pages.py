"""A long list, as the page gets it: a part at a time."""

from collections.abc import Callable, Iterable
from typing import Any

Json = dict[str, Any]

PAGE = 50  # items


def paged(total: int, page: int, items_from: Callable[[int], Iterable[Json]]) -> Json:
    """Return one page, or the nearest that there is. `items_from` gives up to `PAGE` items from a place on."""
    pages = max(1, -(-total // PAGE))
    page = min(max(page, 1), pages)
    return {"total": total, "page": page, "pages": pages, "items": list(items_from((page - 1) * PAGE))}
