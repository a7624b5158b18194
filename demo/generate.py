"""Synthesize audio and video for utterances.csv, and write the media paths and times back into it.

Run `python -m demo.generate`. It needs the espeak-ng program.
"""

import csv
import io
import itertools
import subprocess
from pathlib import Path

import av
import cv2
import numpy as np

DEMO_DIRECTORY = Path(__file__).parent
SAMPLE_RATE, FPS, WIDTH, HEIGHT = 16_000, 10, 320, 240
PAUSE_SECONDS = 0.2
VOICES = ("en-gb+m3", "en-us+f3", "en-gb+m7")
SKIN_COLORS = ((224, 178, 148), (198, 146, 112), (232, 194, 170))
PROSODY = {  # espeak-ng's words per minute, pitch and amplitude
    "neutral": (170, 45, 80),
    "happy": (190, 70, 100),
    "sad": (135, 25, 55),
    "angry": (200, 50, 150),
}
EXPRESSIONS = {  # upward offsets in pixels of the mouth corners and of the inner brow ends
    "neutral": (0, 0),
    "happy": (14, 3),
    "sad": (-10, 10),
    "angry": (-5, -10),
}


def synthesize_speech(text: str, voice: str, label: str) -> np.ndarray:
    speed, pitch, amplitude = map(str, PROSODY[label])
    command = ["espeak-ng", "--stdout", "-z", "-v", voice, "-s", speed, "-p", pitch, "-a", amplitude]
    wav_bytes = subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
    with av.open(io.BytesIO(wav_bytes), "r") as container:
        frames = [
            resampled
            for frame in [*container.decode(audio=0), None]
            for resampled in resampler.resample(frame)
        ]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames])


def draw_face(speaker_index: int, label: str = "neutral", openness: float = 0.0) -> np.ndarray:
    """Return an RGB portrait, HEIGHT x WIDTH, with enough shading for MTCNN to detect it."""
    skin_color, hair_color = np.array(SKIN_COLORS[speaker_index]), (58, 42, 32)
    mouth_offset, brow_offset = EXPRESSIONS[label]
    image = np.full((2 * HEIGHT, 2 * WIDTH, 3), (110 + 30 * speaker_index, 140, 165), np.uint8)

    def draw_ellipse(x: int, y: int, width: int, height: int, color: tuple[int, ...] | np.ndarray) -> None:
        cv2.ellipse(image, (WIDTH + x, HEIGHT + y), (width, height), 0, 0, 360, [*map(int, color)], -1)

    def draw_polygon(xs: np.ndarray, ys: np.ndarray, color: tuple[int, ...], thickness: int) -> None:
        points = [np.stack([WIDTH + xs, HEIGHT + ys], 1).round().astype(np.int32)]
        cv2.fillPoly(image, points, (60, 25, 25))
        cv2.polylines(image, points, True, color, thickness)

    draw_ellipse(0, 270, 200, 110, (60, 70, 100))
    draw_ellipse(0, 130, 52, 70, 0.75 * skin_color)
    draw_ellipse(0, -40, 122, 140, hair_color)
    draw_ellipse(0, 5, 104, 138, 0.85 * skin_color)
    draw_ellipse(0, 0, 88, 120, skin_color)
    for side in (-1, 1):
        draw_ellipse(44 * side, -24, 32, 20, 0.72 * skin_color)
    draw_ellipse(0, 40, 24, 11, 0.62 * skin_color)
    draw_ellipse(0, 10, 10, 30, np.minimum(1.08 * skin_color, 255))
    image[:] = cv2.GaussianBlur(image, (0, 0), 6)
    for side in (-1, 1):
        draw_ellipse(44 * side, -22, 21, 10, hair_color)
        draw_ellipse(44 * side, -20, 19, 8, (225, 220, 215))
        draw_ellipse(44 * side, -21, 10, 10, (45, 32, 25))
        draw_ellipse(12 * side, 40, 6, 4, 0.4 * skin_color)
        draw_polygon(side * np.array([20, 70]), np.array([-50 - brow_offset, -52]), hair_color, 8)
    mouth_xs = np.linspace(-1, 1, 15)
    mouth_ys, lip_gap = 80 - mouth_offset * mouth_xs**2, 14 * openness * (1 - mouth_xs**2)
    draw_polygon(
        38 * np.r_[mouth_xs, mouth_xs[::-1]],
        np.r_[mouth_ys - lip_gap / 2, (mouth_ys + lip_gap)[::-1]],
        (150, 75, 72),
        8,
    )
    return cv2.resize(cv2.GaussianBlur(image, (0, 0), 1.5), (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)


def write_media(path: Path, signal: np.ndarray, frames: list[np.ndarray], codecs: tuple[str, str]) -> None:
    """Write mono samples at SAMPLE_RATE and RGB frames at FPS, with the (video, audio) codecs."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        video = container.add_stream(codecs[0], FPS, {"crf": "28"})
        audio = container.add_stream(codecs[1], SAMPLE_RATE, layout="mono", bit_rate=32_000)
        assert isinstance(video, av.VideoStream) and isinstance(audio, av.AudioStream)
        video.cctx.height, video.cctx.width = frames[0].shape[:2]
        for frame in frames:
            container.mux(video.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        samples = av.AudioFrame.from_ndarray(signal[None].astype(np.float32), "flt", "mono")
        samples.sample_rate, samples.pts = SAMPLE_RATE, 0
        container.mux([*audio.encode(samples), *audio.encode(), *video.encode()])


def render_dialogue(rows: list[dict[str, str]], media_path: str) -> None:
    """Write one dialogue to `media_path`, showing the current speaker, and set the times in `rows`."""
    speakers = list(dict.fromkeys(row["speaker"] for row in rows))
    signals: list[np.ndarray] = []
    frames: list[np.ndarray] = []
    for row in rows:
        speaker_index = speakers.index(row["speaker"])
        speech = synthesize_speech(row["text"], VOICES[speaker_index], row["label"])
        start = len(frames) / FPS
        row.update(media=media_path, start=f"{start:.2f}", end=f"{start + len(speech) / SAMPLE_RATE:.2f}")
        signals.append(
            np.pad(speech, (0, -len(speech) % (SAMPLE_RATE // FPS) + round(PAUSE_SECONDS * SAMPLE_RATE)))
        )
        frame_levels = signals[-1].reshape(-1, SAMPLE_RATE // FPS).std(1)
        frames += [
            draw_face(speaker_index, row["label"], level) for level in frame_levels / frame_levels.max()
        ]
    write_media(DEMO_DIRECTORY / media_path, np.concatenate(signals), frames, ("libx264", "aac"))


def main() -> None:
    table_path = DEMO_DIRECTORY / "utterances.csv"
    rows = list(csv.DictReader(table_path.read_text(encoding="utf-8").splitlines()))
    for dialogue, turns in itertools.groupby(rows, lambda row: row["dialogue"]):
        render_dialogue(list(turns), f"media/{dialogue}.mp4")
    with table_path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main()
