"""The output formats, by file extension."""

from dataclasses import dataclass, field, replace
from typing import Any

from figureground.errors import FiguregroundError
from figureground.structures import ColorEncoding


@dataclass(frozen=True)
class QualityScale:
    """Maps a quality of 1 to 100 to an encoder option, linearly between its values at 1, 75 and 100."""

    option: str
    values: tuple[int, int, int]


@dataclass(frozen=True)
class VideoFormat:
    """FFmpeg's settings for one video format.

    Attributes:
        muxer, muxer_options: The container.
        codec, codec_options: The video encoder.
        pixel_format: The pixel format without alpha.
        alpha_pixel_format: The pixel format with alpha; None if alpha is unsupported.
        deep_pixel_formats: The pixel formats for more than 8 bits, without and with alpha. A format that has them
            also keeps the source's color tags.
        max_size: The largest width or height, in pixels.
        quality_scale: None if the encoder has no quality setting.
        audio_codec: The encoder for audio that cannot be copied; None if audio is unsupported.
        copyable_audio_codecs: The audio codecs that are copied without transcoding.
        requires_even_size: The width and height must be even.
        odd_width_codec: A slower encoder for odd widths, if `codec` rejects them.
        needs_edge_bleed: Extend a cutout's colors under transparent pixels, because the codec mixes neighboring colors.
    """

    muxer: str
    codec: str
    pixel_format: str
    alpha_pixel_format: str | None
    codec_options: dict[str, str] = field(default_factory=dict)
    muxer_options: dict[str, str] = field(default_factory=dict)
    deep_pixel_formats: tuple[str, str | None] | None = None
    max_size: int = 65_535
    quality_scale: QualityScale | None = None
    audio_codec: str | None = None
    copyable_audio_codecs: tuple[str, ...] = ()
    requires_even_size: bool = False
    odd_width_codec: str | None = None
    needs_edge_bleed: bool = False

    def check_size(self, size: tuple[int, int]) -> None:
        """Raise if the encoder cannot take frames of `size`, (width, height)."""
        if max(size) > self.max_size:
            raise FiguregroundError(
                f"{self.muxer} video is limited to {self.max_size} pixels per side, got {size[0]}x{size[1]}: "
                "resize it, or write a directory of frames"
            )


@dataclass(frozen=True)
class ImageFormat:
    """Pillow's settings for one image format.

    Attributes:
        pillow_format, options: The arguments of `Image.save`.
        supports_alpha: The format has an alpha channel.
    """

    pillow_format: str
    options: dict[str, Any] = field(default_factory=dict)
    supports_alpha: bool = True


_H264 = VideoFormat(
    "mp4",
    "libx264",
    "yuv420p",
    None,
    # The preset disables the macroblock tree, which lowers the bit rate and, with a short lookahead, the time.
    {"crf": "20", "preset": "superfast", "x264-params": "mbtree=1:rc-lookahead=6"},
    {"movflags": "+faststart"},
    max_size=16_384,
    quality_scale=QualityScale("crf", (45, 20, 8)),
    audio_codec="aac",
    copyable_audio_codecs=("aac", "ac3", "eac3", "alac"),
    requires_even_size=True,
)
VIDEO_FORMATS = {
    "mov": VideoFormat(
        "mov",
        "prores_aw",
        "yuv444p10le",
        "yuva444p10le",
        {"profile": "4", "global_quality": "354"},  # 4444; a fixed quantizer of 3 skips prores_ks's search
        deep_pixel_formats=("yuv444p10le", "yuva444p10le"),
        max_size=65_534,
        odd_width_codec="prores_ks",
        audio_codec="aac",
        copyable_audio_codecs=(
            *_H264.copyable_audio_codecs,
            "pcm_s16le",
            "pcm_s16be",
            "pcm_s24le",
            "pcm_s24be",
            "pcm_s32le",
            "pcm_f32le",
        ),
        needs_edge_bleed=True,
    ),
    "webm": VideoFormat(
        "webm",
        "libvpx-vp9",
        "yuv420p",
        "yuva420p",
        {"crf": "24", "deadline": "realtime", "cpu-used": "8", "row-mt": "1", "lag-in-frames": "0", "g": "120"},
        quality_scale=QualityScale("crf", (60, 24, 4)),
        audio_codec="libopus",
        copyable_audio_codecs=("opus", "vorbis"),
        needs_edge_bleed=True,
    ),
    "mp4": _H264,  # Always 8-bit BT.709, because phones and browsers do not decode 10-bit H.264.
    "m4v": _H264,
    "mkv": replace(
        _H264,
        muxer="matroska",
        muxer_options={},
        deep_pixel_formats=("yuv420p10le", None),
        copyable_audio_codecs=(*_H264.copyable_audio_codecs, "mp3", "opus", "vorbis", "flac"),
    ),
    # Each frame has its own palette, so inter-frame differencing is disabled.
    "gif": VideoFormat("gif", "gif", "pal8", "pal8", {"gifflags": "0", "global_palette": "0"}),
    "webp": VideoFormat(
        "webp",
        "libwebp_anim",
        "bgra",
        "bgra",
        {"quality": "90", "compression_level": "1"},
        max_size=16_383,
        quality_scale=QualityScale("quality", (1, 75, 100)),
    ),
    "png": VideoFormat(
        "apng",
        "apng",
        "rgb24",
        "rgba",
        {"compression_level": "1"},
        deep_pixel_formats=("rgb48be", "rgba64be"),
        max_size=1_000_000,
    ),
}

_JPEG = ImageFormat("JPEG", {"quality": 95, "subsampling": "4:4:4"}, supports_alpha=False)
_TIFF = ImageFormat("TIFF", {"compression": "tiff_adobe_deflate"})
IMAGE_FORMATS = {
    "png": ImageFormat("PNG"),  # Encoded by OpenCV, which is twice as fast as Pillow.
    "webp": ImageFormat("WEBP", {"quality": 95, "method": 2}),
    "jpg": _JPEG,
    "jpeg": _JPEG,
    "tif": _TIFF,
    "tiff": _TIFF,
    "avif": ImageFormat("AVIF", {"quality": 90, "speed": 8, "subsampling": "4:4:4"}),
}

JSONL_EXTENSION = "jsonl"
UNSPECIFIED_CODE = 2  # In ITU-T H.273, for both primaries and transfer


def supports_alpha(extension: str) -> bool:
    """Return whether the image or video format of `extension` has an alpha channel."""
    if extension in IMAGE_FORMATS:
        return IMAGE_FORMATS[extension].supports_alpha
    return VIDEO_FORMATS[extension].alpha_pixel_format is not None


def needs_edge_bleed(extension: str) -> bool:
    """Return whether `extension` is a video format that sets `VideoFormat.needs_edge_bleed`."""
    return extension in VIDEO_FORMATS and VIDEO_FORMATS[extension].needs_edge_bleed


def can_store_in_video(extension: str, encoding: ColorEncoding, has_alpha: bool) -> bool:
    """Return whether the video format of `extension` holds more than 8 bits, and can be tagged with `encoding`."""
    pixel_formats = VIDEO_FORMATS[extension].deep_pixel_formats
    has_code_points = UNSPECIFIED_CODE not in (encoding.primaries, encoding.transfer)
    return has_code_points and bool(pixel_formats and pixel_formats[has_alpha])


def check_video_size(extension: str, size: tuple[int, int]) -> None:
    """Raise if the video format of `extension` cannot hold frames of `size`, (width, height)."""
    VIDEO_FORMATS[extension].check_size(size)
