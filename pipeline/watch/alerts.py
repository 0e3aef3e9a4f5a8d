"""From captions to alerts: one for each event, with a cooldown, each journalled before anyone is told."""

import io
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from PIL import Image

from videoprose.common.files import digest, write_bytes
from videoprose.models.text.paragraphs import player_time
from videoprose.pipeline.engine.console import status_log
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.live_folder import LiveFolder
from videoprose.pipeline.ops.clock_times import recording_of
from videoprose.pipeline.outputs.caption import Caption, Sentence, overlap_seconds
from videoprose.pipeline.outputs.conditions import Condition
from videoprose.pipeline.outputs.facts import corrected_answers, facts_of, objects_of
from videoprose.pipeline.watch.alert_journal import FORMAT_VERSION, AlertJournal, JudgedSpan
from videoprose.pipeline.watch.arrivals import Arrival
from videoprose.pipeline.watch.rules import AlertRule, judge

FRAMES = "alerts"  # in the folder of captions
JPEG_QUALITY = 85
SAME_EVENT_SECONDS = 2  # sentences that are closer than this tell of one event
TIMES_KEPT = 20  # for each condition and camera, since files needn't arrive in order

# What became of a sentence that met a condition.
ALERTED = "alerted"  # it raised an alert, or went on with an event that had
HELD = "held"  # by the cooldown, or as unsure
QUIET = "quiet"  # it was in the backlog


class AlertSettings(NamedTuple):
    conditions: Sequence[str] = ()
    cooldown: float = 60
    for_backlog: bool = False
    when_unsure: bool = False


class Time(NamedTuple):
    """When something happened, in seconds. Neither figure is from this machine's clock, so a delay changes nothing."""

    recorded: float | None  # by the recording's clock time, if it has one
    recording_start: str  # of its video, as text
    by_file: float  # reckoned back from when its file was last written

    @classmethod
    def of(cls, caption: Caption, seconds: float, arrival: Arrival) -> "Time":
        recorded = caption.clock_time(seconds)
        by_file = arrival.modified_at - (caption.end - seconds)
        return cls(recorded.timestamp() if recorded else None, caption.clock_text(caption.start), round(by_file, 3))

    def recorded_apart(self, other: "Time") -> float | None:
        """Return None unless both have a clock time, from different starts: a camera's clock may be stuck."""
        if self.recorded is None or other.recorded is None or self.recording_start == other.recording_start:
            return None
        return abs(self.recorded - other.recorded)

    def apart(self, other: "Time") -> float:
        recorded = self.recorded_apart(other)
        return abs(self.by_file - other.by_file) if recorded is None else recorded


class Past(NamedTuple):
    spans: Sequence[JudgedSpan]  # of a video
    alerts: Sequence[Time]  # of its camera's latest alerts
    open_ends: Sequence[Time]  # at which its camera's videos ended during an event that had alerted


class Alerter:
    """Judging a video again raises nothing new, so it is safe after a kill, and when a file has grown or moved."""

    def __init__(
        self, folder: LiveFolder, journal: AlertJournal, rules: Sequence[AlertRule], settings: AlertSettings
    ) -> None:
        self._folder, self._journal, self._rules, self._settings = folder, journal, rules, settings
        self._checked: set[str] = set()  # the conditions that have been warned of

    def raise_for(self, caption: Caption, arrival: Arrival) -> Iterator[Record]:
        """Yield the alerts that this caption calls for, each as soon as it is journalled."""
        caption = self._with_camera(caption)
        for rule in self._rules:
            conditions = rule.conditions()
            for sentence in caption.timed_sentences:
                facts = facts_of(caption, sentence)
                verdict = judge(conditions, facts)
                if verdict != "not met":
                    yield from self._consider(rule, caption, sentence, arrival, is_unsure=verdict == "unsure")
            if caption.timed_sentences and not caption.failure:
                self._warn_of_blind_spots(conditions, caption)

    def _with_camera(self, caption: Caption) -> Caption:
        """Name the camera of a clip that has no clock time too, or the cameras would share a cooldown."""
        video = self._folder.registry.get(caption.id) if self._rules and not caption.camera else None
        if video is None or video.info is None:
            return caption
        return replace(caption, camera=recording_of(video, self._folder.config.clock, {}).camera)

    def _consider(
        self, rule: AlertRule, caption: Caption, sentence: Sentence, arrival: Arrival, is_unsure: bool
    ) -> list[Record]:
        """Decide what becomes of a sentence that meets a rule, and journal that. Returns its alert, if it gets one."""
        settings, kind = self._settings, (rule.text, is_unsure)
        past = self._past(caption, {kind, (rule.text, False)})  # an unsure event gives way to a sure one
        if any(each.start <= sentence.start and sentence.end <= each.end for each in past.spans):
            return []
        overlaps = [(overlap_seconds(each[:2], sentence.span), each.outcome) for each in past.spans]
        overlapping = [outcome for seconds, outcome in overlaps if seconds > 0]
        adjoining = [outcome for seconds, outcome in overlaps if seconds > -SAME_EVENT_SECONDS]
        start, where = Time.of(caption, sentence.start, arrival), f"{caption.id} at {player_time(sentence.start)}"
        history, alerts = self._journal.history([*kind, caption.camera]), []

        if arrival.is_backlog and not settings.for_backlog:
            outcome = QUIET
        elif ALERTED in adjoining or self._goes_on_from(past.open_ends, start, caption, sentence):
            outcome = ALERTED
        elif overlapping:  # it has been judged before, and has grown since
            outcome = overlapping[0]
        elif is_unsure and not settings.when_unsure:
            outcome = HELD
            status_log.info(
                "%s may meet %r, but an answer is unsure. --alert-unsure sends those too.", where, rule.text
            )
        elif any(start.apart(each) < settings.cooldown for each in past.alerts):
            outcome = HELD
            status_log.info("%s meets %r within the cooldown, so it raises no alert.", where, rule.text)
        else:
            outcome, alerts = ALERTED, [self._alert(rule, caption, sentence, arrival, is_unsure)]
            history["alerts"] = [*history["alerts"], start][-TIMES_KEPT:]

        if outcome == ALERTED and caption.end - sentence.end < SAME_EVENT_SECONDS:
            history["open_ends"] = [*history["open_ends"], Time.of(caption, sentence.end, arrival)][-TIMES_KEPT:]
        span = JudgedSpan(*sentence.span, outcome)
        return self._journal.record(alerts, [*kind, caption.id], span, [*kind, caption.camera], history)

    def _past(self, caption: Caption, kinds: Collection[tuple[str, bool]]) -> Past:
        """Gather what the journal has of this video and its camera. A kind is a condition, and whether it is unsure."""
        ids = [caption.id, *self._folder.registry.former_ids(caption.id)]
        spans = [span for kind in kinds for video in ids for span in self._journal.spans([*kind, video])]
        histories = [self._journal.history([*kind, caption.camera]) for kind in kinds]
        return Past(
            [span for span in spans if span.outcome != QUIET or not self._settings.for_backlog],
            [Time(*each) for history in histories for each in history["alerts"]],
            [Time(*each) for history in histories for each in history["open_ends"]],
        )

    def _goes_on_from(self, open_ends: Sequence[Time], start: Time, caption: Caption, sentence: Sentence) -> bool:
        """Tell whether the sentence opens a video that follows one which ended in the middle of an event."""
        if not self._settings.cooldown or sentence.start - caption.start >= SAME_EVENT_SECONDS:
            return False
        gaps = (start.recorded_apart(end) for end in open_ends)
        return any(gap is not None and gap < SAME_EVENT_SECONDS for gap in gaps)

    def _alert(
        self, rule: AlertRule, caption: Caption, sentence: Sentence, arrival: Arrival, is_unsure: bool
    ) -> Record:
        alert_id = digest([rule.text, caption.id, caption.content, sentence.start])
        answers = corrected_answers(caption, sentence)
        return {
            "format_version": FORMAT_VERSION,
            "id": alert_id,
            "condition": rule.text,
            "unsure": is_unsure,
            "video": caption.id,
            "file": str(arrival.path),
            "camera": caption.camera or None,
            "timestamp": caption.timestamp_of(sentence),
            "clock_time": caption.clock_text(sentence.start) or None,
            "clock_source": caption.clock_start and caption.clock_start.source,
            "sentence": sentence.text,
            "confidence": sentence.confidence,
            "provenance": caption.provenance_of(sentence),
            "answers": {name: {"answer": text, "probability": odds} for name, (text, odds) in answers.items()},
            "objects": objects_of(caption, sentence),
            "frame": self._save_frame(rule, caption, sentence, alert_id),
            "raised_at": datetime.now(UTC).isoformat(timespec="seconds"),
        }

    def _save_frame(self, rule: AlertRule, caption: Caption, sentence: Sentence, alert_id: str) -> str | None:
        """Keep a frame of the sentence, which outlasts the video. Returns its path in the folder of captions."""
        pixels = self._folder.frame_of(caption, sentence, rule.labels())
        if pixels is None:
            return None
        name, buffer = f"{FRAMES}/{alert_id}.jpg", io.BytesIO()
        Image.fromarray(pixels).save(buffer, "jpeg", quality=JPEG_QUALITY)
        write_bytes(self._folder.config.out / name, buffer.getvalue())
        return name

    def _warn_of_blind_spots(self, conditions: Sequence[Condition], caption: Caption) -> None:
        """Warn once of what only a video can show: that a condition names a value which it lacks."""
        all_facts = [facts_of(caption, sentence) for sentence in caption.timed_sentences]
        for condition in (each for each in conditions if each.text not in self._checked):
            if not any(condition.name in facts for facts in all_facts):
                self._checked.add(condition.text)
                message = "%s has no %s, so %r can't be true of it, or of others like it."
                status_log.warning(message, caption.id, condition.name.replace("_", " "), condition.text)
