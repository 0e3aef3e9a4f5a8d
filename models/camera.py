"""How the camera moves, from pairs of small grey frames.

Each block of the picture that has enough texture is followed from one frame to the next, by Lucas and Kanade's
method. The camera has moved only if blocks all across the picture move as one, and few of the others stay in place.
So a change of exposure, or something large that passes, leaves it still.
"""

from typing import NamedTuple

import numpy as np

from videoprose.models.series import Series, gaussian_blur

CAMERAS = ("still", "pan", "tilt", "zoom", "unsteady", "unknown")
# By axis, for a picture that moves towards the negative and towards the positive. A camera turns the other way.
DIRECTIONS = (("right", "left"), ("down", "up"), ("out", "in"))

SIDE, BLOCKS = 64, 8
PAIRS_PER_SECOND = 4
LEAST_SPEED = 0.02  # of the picture in a second, net. Below it a camera is still
UNSTEADY_SPEED = 0.04  # the same, back and forth
LEAST_TEXTURE = 0.02  # the smaller eigenvalue of a block's structure tensor, in squared levels a pixel
MOST_RESIDUAL = 0.25  # the share of a block's variance that its flow may leave unexplained
STILL_PIXELS = 0.1  # a block that moves less is in place
MOST_IN_PLACE = 0.2  # of the followed blocks, when the camera moves: logos and subtitles stay
FEWEST_MOVING = 10  # blocks
LEAST_CHANGE = 0.5  # a block's mean squared difference, below which it may be noise
LONGEST_LOST_SECONDS = 0.2  # a camera that is lost for longer can't be called still

_SMOOTH, _BACKGROUND = gaussian_blur(SIDE, 1.0), gaussian_blur(SIDE, 4.0)
_BLOCK_MEANS = np.eye(BLOCKS, dtype=np.float32).repeat(SIDE // BLOCKS, 1) * np.float32(BLOCKS / SIDE)
_TAPER = np.outer(np.hanning(SIDE), np.hanning(SIDE)).astype(np.float32) ** 0.5
# Each block's centre, as (across, down) from the centre of the picture, in shares of the picture.
_CENTRES = (np.indices((BLOCKS, BLOCKS))[::-1].reshape(2, -1).T + 0.5) / BLOCKS - 0.5


class Camera(NamedTuple):
    movement: str  # one of CAMERAS
    direction: str = ""  # of a pan, a tilt or a zoom


class Blocks(NamedTuple):
    """What became of each block between two frames."""

    flow: Series  # (across, down), in pixels
    residual: Series  # the share of its variance that the flow leaves unexplained; infinite if it is too plain
    texture: Series  # its structure tensor [2, 2]
    change: Series  # its mean squared difference, in place
    variance: Series


def camera_steps(before: Series, after: Series) -> Series:
    """Estimate how the picture moves within each pair of frames [pairs, SIDE, SIDE].

    Returns [pairs, 3]: across, down and larger, as shares of the picture. NaN where it changes and can't be followed.
    """
    first, second = _details(before), _details(after)
    blocks = _follow_blocks(first, second)
    # The flow is only right within a pixel or two, so it is also measured after the likeliest large shift.
    shifts = _phase_correlation(first, second)
    far = np.flatnonzero(shifts.any(1))
    if len(far):
        moved = np.stack([np.roll(first[pair], shifts[pair, ::-1], (0, 1)) for pair in far])
        after_shift = _follow_blocks(moved, second[far])
        is_better = after_shift.residual < blocks.residual[far]
        blocks.flow[far] = np.where(is_better[..., None], after_shift.flow + shifts[far, None], blocks.flow[far])
        blocks.residual[far] = np.minimum(after_shift.residual, blocks.residual[far])
    steps = [_fit(Blocks(*of_pair)) for of_pair in zip(*blocks, strict=True)]
    return np.array(steps, np.float32).reshape(-1, 3)


def describe_camera(steps: Series, seconds: Series) -> Camera:
    """Name the movement of a span, from its `camera_steps` and how long each of them takes."""
    is_known = ~np.isnan(steps).any(1)
    known, known_seconds = steps[is_known], seconds[is_known].sum()
    if 2 * known_seconds <= seconds.sum():
        return Camera("unknown")
    no_movement = Camera("unknown" if seconds[~is_known].sum() > LONGEST_LOST_SECONDS else "still")
    if known.any(1).sum() < max(1, min(2, len(known))):  # one pair alone may be wrong
        return no_movement
    net_speeds = known.sum(0) / known_seconds
    axis = int(np.abs(net_speeds).argmax())
    path_speed = np.abs(known).max(1).sum() / known_seconds
    if abs(net_speeds[axis]) > max(LEAST_SPEED, path_speed / 2):
        return Camera(CAMERAS[1 + axis], DIRECTIONS[axis][int(net_speeds[axis] > 0)])
    return Camera("unsteady") if path_speed > UNSTEADY_SPEED else no_movement


def _details(frames: Series) -> Series:
    """Keep the edges and texture of each frame, without its noise or its broad shading."""
    details: Series = _SMOOTH @ frames @ _SMOOTH.T - _BACKGROUND @ frames @ _BACKGROUND.T
    return details


def _pool(images: Series) -> Series:
    """Average over each block, giving [images, blocks]."""
    return np.reshape(_BLOCK_MEANS @ images @ _BLOCK_MEANS.T, (len(images), BLOCKS**2))


def _phase_correlation(first: Series, second: Series) -> Series:
    """Return, for each pair, the whole pixels (across, down) by which most of the picture has moved."""
    # Contrast is capped, or one bright thing would outweigh the whole background.
    cap = np.abs(first).mean((1, 2), keepdims=True) / 2
    spectrum = np.fft.rfft2(second.clip(-cap, cap) * _TAPER) * np.fft.rfft2(first.clip(-cap, cap) * _TAPER).conj()
    correlation = np.fft.irfft2(spectrum / np.sqrt(np.abs(spectrum) + 1e-6))
    peaks = np.stack(np.divmod(correlation.reshape(len(first), SIDE**2).argmax(1), SIDE)[::-1], 1)
    return (peaks + SIDE // 2) % SIDE - SIDE // 2


def _follow_blocks(first: Series, second: Series) -> Blocks:
    """Measure the optical flow of each block, in each pair."""
    # Give each block the same contrast in both frames, which takes out a change of exposure.
    block_side = SIDE // BLOCKS
    first_variance, second_variance = _pool(first**2) + 1e-3, _pool(second**2) + 1e-3
    gains = np.sqrt(second_variance / first_variance).clip(0.5, 2).reshape(-1, BLOCKS, BLOCKS)
    gains = gains.repeat(block_side, 1).repeat(block_side, 2)
    first_down, first_across = np.gradient(first, axis=(1, 2))
    second_down, second_across = np.gradient(second, axis=(1, 2))
    across, down = (gains * first_across + second_across) / 2, (gains * first_down + second_down) / 2
    change = second - gains * first

    xx, xy, yy = _pool(across**2), _pool(across * down), _pool(down**2)
    xt, yt = _pool(across * change), _pool(down * change)
    smaller_eigenvalue = (xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
    determinant = (xx * yy - xy**2).clip(1e-6)
    flow_across, flow_down = (xy * yt - yy * xt) / determinant, (xy * xt - xx * yt) / determinant
    residual = (_pool(change**2) + flow_across * xt + flow_down * yt) / second_variance
    is_followed = (smaller_eigenvalue > LEAST_TEXTURE) & (np.hypot(flow_across, flow_down) < 3)
    texture = np.stack([xx, xy, xy, yy], 2).reshape(*xx.shape, 2, 2)
    flow = np.stack([flow_across, flow_down], 2)
    return Blocks(flow, np.where(is_followed, residual, np.inf), texture, _pool(change**2), second_variance)


def _fit(blocks: Blocks) -> tuple[float, float, float]:
    """Fit one shift and one scaling to the blocks of a pair, and decide whether that is the camera's movement."""
    still, unknown = (0.0, 0.0, 0.0), (np.nan, np.nan, np.nan)
    has_changed = blocks.change > np.maximum(LEAST_CHANGE, MOST_RESIDUAL * blocks.variance)
    has_stayed = (blocks.variance > LEAST_CHANGE) & ~has_changed
    is_lost = has_changed.mean() > 0.5 and has_stayed.sum() < MOST_IN_PLACE * has_changed.sum()
    without_movement = unknown if is_lost else still
    is_followed = blocks.residual < MOST_RESIDUAL
    if is_followed.sum() < FEWEST_MOVING:
        return without_movement

    shift, scaling = _repeated_median(blocks.flow[is_followed], _CENTRES[is_followed])
    predicted = shift + scaling * _CENTRES
    speeds = np.hypot(*predicted.T)
    is_telling = speeds > 2 * STILL_PIXELS  # not so the middle of a zoom
    if is_telling.mean() < 0.25:
        return still
    moving = is_telling & is_followed & (np.hypot(*(blocks.flow - predicted).T) < STILL_PIXELS + speeds / 3)
    # A block with a mere edge can't be followed, but it would have changed by about this much if it had moved.
    step = predicted / speeds.clip(1)[:, None]
    expected_change = np.einsum("bi,bij,bj->b", step, blocks.texture, step)
    in_place = (expected_change > LEAST_TEXTURE / 2) & (blocks.change < expected_change / 3)
    in_place |= is_followed & (np.hypot(*blocks.flow.T) < STILL_PIXELS)
    if (in_place & is_telling).sum() > MOST_IN_PLACE * ((in_place & is_telling).sum() + moving.sum()):
        return still
    if moving.sum() < FEWEST_MOVING or not _reaches_across(_CENTRES[moving]):
        return without_movement
    return float(shift[0]) / SIDE, float(shift[1]) / SIDE, float(scaling) / SIDE


def _repeated_median(flows: Series, centres: Series) -> tuple[Series, float]:
    """Fit flow = shift + scaling × centre by Siegel's method, which nearly half of the blocks may disagree with."""
    apart, flow_differences = centres[:, None] - centres, flows[:, None] - flows
    others = ~np.eye(len(flows), dtype=bool)
    slopes = (flow_differences * apart).sum(2)[others] / np.square(apart).sum(2)[others]
    scaling = float(np.median(np.median(slopes.reshape(len(flows), -1), 1)))
    return np.median(flows - scaling * centres, 0), scaling


def _reaches_across(centres: Series) -> bool:
    """Say whether blocks lie from one border of the picture to the other, or over most of it both ways."""
    extents = np.ptp(centres, axis=0) + 1 / BLOCKS
    return bool(extents.max() > 0.99 or extents.min() > 0.8)
