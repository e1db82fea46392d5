"""Compresses tracks for the page: MP3, the one codec that old and new browsers all play."""

import io
from pathlib import Path

import av

from unmingle.io import audio

# Bit rates, best first, each with the sample rate that suits it.
_QUALITIES = {64_000: 24_000, 48_000: 24_000, 32_000: 16_000, 24_000: 16_000, 16_000: 16_000}
# Bytes of MP3, which base64 swells by a third: what leaves a page under 20 MB, and the limit.
_MAILABLE, _MOST = 13_000_000, 150_000_000
_FRAME_SAMPLES = 576  # at those sample rates


def bit_rate(seconds: float) -> int | None:
    """Return the bit rate for so many seconds in all tracks together, or None for too many."""
    chosen = next((r for r in _QUALITIES if r * seconds / 8 <= _MAILABLE), min(_QUALITIES))
    return chosen if chosen * seconds / 8 <= _MOST else None


def frame_bytes(bit_rate: int) -> int:
    return _FRAME_SAMPLES * bit_rate // 8 // _QUALITIES[bit_rate]


def mp3(path: Path, gain: float, bit_rate: int) -> bytes:
    """Return a track as bare frames of one size, so that it can be played from any of them."""
    buffer, options = io.BytesIO(), {"write_xing": "0", "id3v2_version": "0"}
    with audio.opened([path]) as source, av.open(buffer, "w", "mp3", options=options) as container:
        stream = container.add_stream(
            "libmp3lame", _QUALITIES[bit_rate], layout="mono", bit_rate=bit_rate
        )
        for block in source.blocks:
            frame = av.AudioFrame.from_ndarray(gain * block, "fltp", "mono")
            frame.rate = source.rate
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return buffer.getvalue()
