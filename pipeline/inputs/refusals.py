"""Whether an error of a remote file system is about one object, and so fails that video alone, or may pass."""

from collections.abc import Iterator
from http import HTTPStatus

from videoprose.common.errors import VideoError, first_line

PASSING_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
PASSING_CODES = ("RequestTimeout", "KMS.ThrottlingException", "ThrottlingException")  # which S3 sends with a 400


def refusal(error: Exception) -> VideoError | None:
    """Return the error for a request that was refused for good.

    None if it is worth asking again. The HTTP status decides, since fsspec reports any as a missing file.
    """
    status, code = next(filter(None, map(_answer, _chain(error))), (0, ""))
    is_cut_off = any(isinstance(each, OSError) and not isinstance(each, FileNotFoundError) for each in _chain(error))
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in PASSING_STATUSES or code in PASSING_CODES:
        return None
    if code == "InvalidObjectState":
        why = "is archived, as in Glacier; restore it"
    elif status == HTTPStatus.NOT_FOUND or (isinstance(error, FileNotFoundError) and not (status or is_cut_off)):
        why = "is not in the bucket; put it back"
    elif status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN) or _is_denied(error):
        why = "may not be read with these credentials; grant access to it, and to its key if it is encrypted"
    elif status >= HTTPStatus.BAD_REQUEST:
        why = (
            f"is refused by the server ({code or status}), as happens with a customer-provided encryption key; store "
            "a copy without one"
        )
    else:
        return None
    return VideoError(f"{why}, and run with --retry-failed")


def _is_denied(error: Exception) -> bool:
    return isinstance(error, PermissionError) or first_line(error).startswith("Forbidden")  # as gcsfs has it


def _answer(error: BaseException) -> tuple[int, str] | None:
    """Return the HTTP status and S3's error code, from an error of botocore, aiohttp or gcsfs."""
    response = getattr(error, "response", None)
    if isinstance(response, dict) and "ResponseMetadata" in response:
        return response["ResponseMetadata"].get("HTTPStatusCode", 0), response.get("Error", {}).get("Code", "")
    status = getattr(error, "status", None) or getattr(error, "code", None)
    return (status, "") if isinstance(status, int) else None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
