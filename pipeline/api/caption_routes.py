"""Reading and searching the captions."""

from typing import Annotated

from fastapi import APIRouter, Path, Query
from pydantic import StringConstraints

from videoprose.pipeline.api.errors import may_answer
from videoprose.pipeline.api.parameters import LONGEST_TEXT, Limit, Offset, TheService
from videoprose.pipeline.queries import searching, videos
from videoprose.pipeline.queries.records import EditableSentence, SearchResults, TimedText, VideoPage, VideoRecord

LONGEST_QUERY, MOST_CONDITIONS = 500, 20

router = APIRouter(tags=["Captions"])
Where = Annotated[
    list[Annotated[str, StringConstraints(max_length=LONGEST_QUERY)]],
    Query(max_length=MOST_CONDITIONS, description="Conditions as for `--where`, such as `camera=door`. All must hold."),
]


class VideoCaption(VideoRecord):
    """All that is known of a video, as people have corrected it."""

    paragraph: str
    """Its sentences as prose."""
    sentences: list[EditableSentence]
    """In order of time."""
    speech: list[TimedText] | None
    """What is said. null if the video was not transcribed."""
    screen_text: list[TimedText] | None
    """What is written on the screen. null if that was not read."""


@router.get("/videos")
def list_videos(
    service: TheService,
    containing: Annotated[str, Query(max_length=LONGEST_TEXT, description="Only those whose id holds this.")] = "",
    offset: Offset = 0,
    limit: Limit = 50,
) -> VideoPage:
    """List the captioned videos."""
    return videos.list_videos(service.catalog, containing, offset, limit)


@router.get("/videos/{video:path}", responses=may_answer(404))
def get_video(
    service: TheService,
    video: Annotated[str, Path(min_length=1, max_length=LONGEST_TEXT, description="The video's id, percent-encoded.")],
    include_rejected: Annotated[bool, Query(description="Also list the sentences that a person rejected.")] = False,
) -> VideoCaption:
    """Get a video's timed sentences, with its speech and on-screen text."""
    service.folder.take_edits([video])
    caption = videos.caption_of(service.catalog, video)
    sentences = caption.rows if include_rejected else caption.timed_sentences
    speech, screen_text = (
        None if cues is None else [TimedText.from_cue(caption, *cue[:3]) for cue in cues]
        for cues in (caption.speech, caption.screen_text)
    )
    return VideoCaption.of(
        caption,
        paragraph=caption.paragraph,
        sentences=[EditableSentence.of(caption, each) for each in sentences],
        speech=speech,
        screen_text=screen_text,
    )


@router.get("/search")
def search(
    service: TheService,
    q: Annotated[
        str, Query(max_length=LONGEST_QUERY, description="What to look for. It may be empty if there is a `where`.")
    ] = "",
    where: Where = [],  # noqa: B006 - FastAPI copies it
    words_only: Annotated[
        bool, Query(description="Search only what is written or said, and not what is seen.")
    ] = False,
    include_weak: Annotated[bool, Query(description="Also list the moments that match poorly.")] = False,
    offset: Offset = 0,
    limit: Limit = 10,
) -> SearchResults:
    """Find moments by what is seen, written, said or answered."""
    return searching.search(service.session.index, q, where, words_only, include_weak, offset, limit)
