"""Videos in every container, and seeded corruption of their bytes."""

from pathlib import Path

import av
import cv2
import numpy as np
from media.files import generate_clicks, write_video

FRAME_COUNT = 60
_H264 = {"g": "10", "crf": "24", "preset": "veryfast", "sc_threshold": "0"}
_MPEG = {"g": "10", "bf": "2"}
_FRAGMENTED = {"movflags": "frag_keyframe+empty_moov"}
# Each value holds the keywords of `write_video`. "audio" is a codec.
CONTAINERS = {
    "faststart.mp4": {"options": _H264, "muxer_options": {"movflags": "faststart"}, "audio": "aac"},
    "fragmented.mp4": {"options": _H264, "muxer_options": _FRAGMENTED, "audio": "aac"},
    "hevc.mov": {
        "codec": "libx265",
        "options": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:keyint=10"},
        "muxer_options": {"movflags": "faststart"},
    },
    "prores.mov": {"codec": "prores_aw", "pix_fmt": "yuv422p10le", "muxer_options": {"movflags": "faststart"}},
    "h264.mkv": {"options": _H264, "muxer_options": {"cluster_time_limit": "300"}, "audio": "flac"},
    "live.webm": {"codec": "libvpx", "options": {"g": "10"}, "muxer_options": {"live": "1"}},
    "h264.ts": {"options": _H264, "audio": "aac"},
    "h264.m2ts": {"options": _H264},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": _MPEG, "audio": "mp2"},
    "mpeg4.avi": {"codec": "mpeg4", "options": _MPEG, "audio": "mp2"},
    "h264.avi": {"options": _H264},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj422p", "full_range": True},
    "h264.flv": {"options": _H264, "audio": "aac"},
    "wmv2.wmv": {"codec": "wmv2", "options": {"g": "10"}},
    "mpeg2.mxf": {"codec": "mpeg2video", "options": _MPEG},
    "ffv1.nut": {"codec": "ffv1", "options": {"g": "1"}},
    "vp8.ogv": {"codec": "libvpx", "options": {"g": "10"}},
    "vp9.ivf": {"codec": "libvpx-vp9", "options": {"g": "10", "deadline": "realtime"}},
    "raw.y4m": {"codec": "rawvideo"},
}


def draw_distinct_frames(frame_count=FRAME_COUNT):
    """Return 64x48 frames of a texture that moves, so that no two are alike."""
    texture = np.random.default_rng(0).integers(0, 256, (12, 16 + frame_count, 3), np.uint8)
    texture = cv2.resize(texture, None, fx=4, fy=4)
    return [texture[:, 3 * index : 3 * index + 64].copy() for index in range(frame_count)]


def write_container(path, **overrides):
    """Write the video of `CONTAINERS` that is named like `path`."""
    keywords = {**CONTAINERS[Path(path).name], **overrides}
    if codec := keywords.pop("audio", None):
        keywords["audio_tracks"] = [(codec, "mono", generate_clicks(FRAME_COUNT / 25, 0.1), 0)]
    return write_video(path, draw_distinct_frames(), **keywords)


def list_packet_offsets(path):
    """Return the byte offsets of the video packets, in decoding order."""
    with av.open(str(path)) as container:
        return [packet.pos for packet in container.demux(video=0) if packet.size and packet.pos is not None]


def overwrite_bytes(path, offset, content):
    data = bytearray(Path(path).read_bytes())
    data[offset : offset + len(content)] = content
    Path(path).write_bytes(data)


def damage_bytes(data, first_offset, last_offset, rng):
    """Truncate `data`, or overwrite a run with zeros or noise, between the two offsets."""
    offset, size = int(rng.integers(first_offset, last_offset)), int(2 ** rng.uniform(3, 12))
    mode = rng.choice(["truncate", "zeros", "noise"])
    if mode == "truncate":
        return data[:offset], f"truncated at {offset}"
    size = min(size, len(data) - offset)
    content = bytes(size) if mode == "zeros" else rng.bytes(size)
    return data[:offset] + content + data[offset + size :], f"{size} bytes of {mode} at {offset}"
