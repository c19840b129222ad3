"""Encodes a video with its source's timestamps and audio."""

import math
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.codec.context import Flags
from av.video.reformatter import ColorRange, VideoReformatter
from PIL import Image

from figureground.concurrency import CODEC_THREAD_COUNT
from figureground.media.formats import VideoFormat
from figureground.media.video.animation_timing import get_loop_options, write_final_delay
from figureground.media.video.audio import AudioMuxer
from figureground.media.video.color import BT709, BT2020, COLOR_TAGS, convert_to_yuv
from figureground.media.video.decoder import VideoFile
from figureground.media.video.sequences import Camera
from figureground.media.video.stream import VideoStream
from figureground.media.video.timecode import advance_timecode
from figureground.structures import ColorEncoding, Frame

_GIF_TIME_BASE = Fraction(1, 100)
_GIF_MIN_DELAY = 2  # In time base units. Players extend a shorter delay to 100 ms.
_BT709_EQUIVALENT_TRANSFERS = (6, 14, 15)  # ITU-T H.273 codes for the same curve. ProRes has only BT.709's.
_SRGB = ColorEncoding()


class VideoWriter:
    """Encodes the images rendered from `video`. The first sets the size, bit depth and color tags, and alpha.

    Args:
        path: The output file.
        video_format: Its format.
        video: The source of the timing, the audio and the timecode. No frame may have been read from a pipe yet.
        quality: From 1 to 100; None for the format's default.
    """

    def __init__(self, path: Path, video_format: VideoFormat, video: VideoStream, quality: int | None = None) -> None:
        self._video_format, self._video, source = video_format, video, video.source
        self._codec_options = dict(video_format.codec_options)
        if quality is not None and (scale := video_format.quality_scale):
            self._codec_options[scale.option] = str(round(np.interp(quality, (1, 75, 100), scale.values)))
        if video_format.muxer == "mp4" and not source.has_constant_frame_rate:
            self._codec_options["bf"] = "0"  # MP4 stores durations in decoding order, which B-frames permute.
        options = {
            "max_interleave_delta": "1000000",  # By default the muxer buffers ten seconds after the audio ends.
            **video_format.muxer_options,
            **get_loop_options(video_format.muxer, source.play_count),
        }
        self._container = av.open(str(path.absolute()), "w", format=video_format.muxer, container_options=options)
        is_gif = video_format.codec == "gif"
        self._time_base = _GIF_TIME_BASE if is_gif else source.time_base
        self._min_duration = _GIF_MIN_DELAY if is_gif else 1
        self._reformatter = VideoReformatter()
        self._stream: av.VideoStream | None = None
        self._audio_muxer = AudioMuxer(source) if video_format.audio_codec and isinstance(source, VideoFile) else None
        self._previous_pts, self._is_finalized = -math.inf, False
        self._path, self._first_frame_time, self._last_frame_span = path, Fraction(0), (Fraction(0), Fraction(0))

    def write_frame(self, frame: Frame, pixels: np.ndarray, encoding: ColorEncoding = _SRGB) -> None:
        """Encode (H, W) grayscale, (H, W, 3) RGB or (H, W, 4) RGBA `pixels` at the timestamp of `frame`.

        `pixels` are uint8 sRGB, or else uint8 or uint16 in an `encoding` that `formats.can_store_in_video` accepts.
        """
        if pixels.ndim == 2:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
        stream = self._stream = self._stream or self._add_streams(frame, pixels, encoding)
        self._last_frame_span = frame.output_timestamp, frame.duration
        pts = round(frame.output_timestamp / self._time_base)
        if self._min_duration > 1 and pts < self._previous_pts + self._min_duration:
            return
        video_frame = self._convert_pixels(pixels, stream.codec_context)
        video_frame.pts = self._previous_pts = max(pts, int(max(self._previous_pts + 1, 0)))
        video_frame.time_base = self._time_base
        video_frame.duration = max(round(frame.duration / self._time_base), self._min_duration)
        self._mux_packets(stream.encode(video_frame))

    def finalize(self) -> None:
        """Flush the encoders and write the container's trailer."""
        self._is_finalized = True
        if self._stream:
            self._mux_packets(self._stream.encode(None))
        if self._audio_muxer:
            self._audio_muxer.write_until(math.inf)
        self._container.close()
        if self._stream:
            time, duration = self._last_frame_span
            write_final_delay(self._path, self._video_format.muxer, duration, time + duration - self._first_frame_time)

    def close(self) -> None:
        """Close the files, whether or not `finalize` was called. What was encoded stays playable, where possible."""
        if isinstance(self._video.source, Camera) and not self._is_finalized:
            with suppress(av.FFmpegError, OSError):
                self.finalize()  # The encoder holds the last frames, which cannot be captured again.
        with suppress(av.FFmpegError):
            self._container.close()
        if self._audio_muxer:
            self._audio_muxer.close()

    def _add_streams(self, first_frame: Frame, pixels: np.ndarray, encoding: ColorEncoding) -> av.VideoStream:
        video_format, source = self._video_format, self._video.source
        video_format.check_size((pixels.shape[1], pixels.shape[0]))
        height, width = (size + size % 2 * video_format.requires_even_size for size in pixels.shape[:2])
        codec = video_format.odd_width_codec if video_format.odd_width_codec and width % 2 else video_format.codec
        stream = self._container.add_stream(
            codec, source.frame_rate, self._codec_options, width=width, height=height, time_base=self._time_base
        )
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        opaque_format, alpha_format = video_format.pixel_format, video_format.alpha_pixel_format
        if pixels.dtype == np.uint16 and video_format.deep_pixel_formats:
            opaque_format, alpha_format = video_format.deep_pixel_formats
        encoder.pix_fmt = (pixels.shape[2] == 4 and alpha_format) or opaque_format
        encoder.thread_type = "AUTO"
        encoder.thread_count = CODEC_THREAD_COUNT
        encoder.flags |= Flags.frame_duration  # Preserves the last frame's duration.
        _set_color_tags(encoder, encoding)
        self._first_frame_time = first_frame.output_timestamp
        start_time = first_frame.source_timestamp - first_frame.output_timestamp
        if source.timecode:
            stream.metadata["timecode"] = advance_timecode(source.timecode, start_time, source.frame_rate)
        if self._audio_muxer:
            self._audio_muxer.add_streams(self._container, video_format, self._video.time_range, start_time)
        return stream

    def _convert_pixels(self, pixels: np.ndarray, encoder: av.VideoCodecContext) -> av.VideoFrame:
        assert encoder.format
        if encoder.format.has_palette:
            return _quantize_to_palette(pixels)
        if encoder.format.is_rgb:
            pixel_formats = ("rgb24", "rgba") if pixels.dtype == np.uint8 else ("rgb48le", "rgba64le")
            video_frame = av.VideoFrame.from_ndarray(pixels, pixel_formats[pixels.shape[2] == 4])
            video_frame = self._reformatter.reformat(video_frame, format=encoder.pix_fmt, threads=1)
        elif pixels.dtype == np.uint8 and encoder.format.components[0].bits > 8:  # FFmpeg is faster at this.
            video_frame = self._reformatter.reformat(
                av.VideoFrame.from_ndarray(pixels, "rgba" if pixels.shape[2] == 4 else "rgb24"),
                format=encoder.pix_fmt,
                dst_colorspace="bt2020" if encoder.colorspace == BT2020 else "itu709",
                dst_color_range="MPEG",
                threads=1,
            )
        else:
            video_frame = convert_to_yuv(pixels, encoder)
        for tag in COLOR_TAGS:
            setattr(video_frame, tag, getattr(encoder, tag))  # ProRes and APNG read their color tags from each frame.
        return video_frame

    def _mux_packets(self, packets: list[av.Packet]) -> None:
        for packet in packets:
            if self._audio_muxer:
                self._audio_muxer.write_until(float((packet.dts or 0) * self._time_base))
            self._container.mux(packet)


def _set_color_tags(encoder: av.VideoCodecContext, encoding: ColorEncoding) -> None:
    assert encoder.format
    primaries, transfer = encoding.primaries, encoding.transfer
    is_srgb = (primaries, transfer) == (_SRGB.primaries, _SRGB.transfer)
    if encoder.format.name.startswith("yuv"):
        encoder.colorspace, encoder.color_range = BT2020 if primaries == BT2020 else BT709, ColorRange.MPEG
        transfer = BT709 if is_srgb or transfer in _BT709_EQUIVALENT_TRANSFERS else transfer
    elif is_srgb:
        return
    else:
        encoder.colorspace, encoder.color_range = 0, ColorRange.JPEG
    encoder.color_primaries, encoder.color_trc = primaries, transfer


def _quantize_to_palette(pixels: np.ndarray) -> av.VideoFrame:
    """Quantize uint8 RGB or RGBA `pixels` to a 255-color palette. Index 255 is transparent."""
    has_alpha = pixels.shape[2] == 4
    image = Image.fromarray(cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB) if has_alpha else pixels)
    image = image.quantize(255, Image.Quantize.FASTOCTREE)
    colors = np.array(image.getpalette(), np.uint8).reshape(-1, 3)[:255]
    argb = np.full((256, 4), 255, np.uint8)
    argb[: len(colors), 1:] = colors
    indices = np.array(image)
    if has_alpha:
        argb[255] = 0
        indices[pixels[..., 3] < 128] = 255
    return av.VideoFrame.from_ndarray((indices, argb), "pal8")  # type: ignore[arg-type]
