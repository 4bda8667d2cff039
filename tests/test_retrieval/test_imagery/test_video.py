from datetime import UTC, datetime

import av
import numpy as np
import pytest

from retrieval.errors import ImageError
from retrieval.imagery.georeference import Position
from retrieval.imagery.video import frame_at, frames, probe
from tests.generated_data import difference
from tests.generated_imagery import (
    video_frame,
    write_video,
)
from tests.web_server import WebServer

B_FRAMES = {"g": "30", "bf": "3"}
OPEN_GOP = {"x264-params": "open-gop=1:keyint=25:bframes=3:b-adapt=0:scenecut=0"}


@pytest.fixture(params=[1, 4])
def threads(request):
    return request.param


def pixels(frame):
    return np.asarray(frame.preview(None, 96))


def number_of(frame):
    return min(range(200), key=lambda number: difference(pixels(frame), video_frame(number)))


def assert_found_again(path, indexed):
    assert [time for time, frame in indexed if not np.array_equal(pixels(frame_at(path, time)), pixels(frame))] == []


@pytest.mark.parametrize(
    ("name", "container", "codec", "options"),
    [
        *[(name, None, "libx264", OPEN_GOP) for name in ("a.mp4", "a.mkv", "a.ts", "a.avi", "a.flv")],
        ("a.avi", None, "mpeg4", B_FRAMES),
        ("a.avi", None, "mjpeg", {}),
        ("a.webm", None, "libvpx", {"g": "30"}),
        ("a.wmv", None, "wmv2", {}),
        ("a.mpg", "vob", "mpeg2video", {"bf": "2"}),
        ("program stream.mp4", "vob", "libx264", B_FRAMES),
        ("a.h264", "h264", "libx264", B_FRAMES),
    ],
)
def test_each_interval_gives_a_frame_that_is_found_again(tmp_path, threads, name, container, codec, options):
    path = write_video(tmp_path / name, range(120), container, codec, **options)
    indexed = list(frames(path, 1.4, threads))
    assert [time for time, _ in indexed] == pytest.approx([0, 1.4, 2.8, 4.2], abs=0.17)
    assert [number_of(frame) for _, frame in indexed] == pytest.approx([0, 35, 70, 105], abs=5)
    assert_found_again(path, indexed)


def test_frames_are_those_of_decoding_everything(tmp_path, threads):
    path = write_video(tmp_path / "a.mp4", range(200), **B_FRAMES)
    with av.open(str(path)) as file:
        expected = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)][::55]
    assert np.array_equal([pixels(frame) for _, frame in frames(path, 2.2, threads)], expected)


@pytest.mark.parametrize("lost", [1, 20, 22, 24, 49], ids=lambda number: f"packet {number}")
@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.avi", "mpeg4"), ("a.ts", "libx264")])
def test_a_lost_packet_costs_no_interval(tmp_path, threads, name, codec, lost):
    path = write_video(tmp_path / name, range(50), codec=codec, rate=5, g="5", bf="0")
    with av.open(str(path)) as file:
        start, size = [(packet.pos, packet.size) for packet in file.demux(video=0) if packet.size][lost]
    data = path.read_bytes()
    path.write_bytes(data[:start] + bytes(size) + data[start + size :])
    indexed = list(frames(path, 1, threads))
    assert [int(time) for time, _ in indexed] == list(range(10))
    assert [number_of(frame) for _, frame in indexed] == pytest.approx(range(0, 50, 5), abs=4)
    assert_found_again(path, indexed)


def test_joined_clips_whose_clocks_restart_are_read_to_the_end(tmp_path, threads):
    clips = [
        write_video(tmp_path / "clip.ts", range(start, start + 100), **B_FRAMES).read_bytes() for start in (0, 100)
    ]
    (path := tmp_path / "a.ts").write_bytes(b"".join(clips))
    indexed = list(frames(path, 2, threads))
    assert [(time, number_of(frame)) for time, frame in indexed] == [(0, 0), (2, 50), (4, 100), (6, 150)]
    assert_found_again(path, indexed)


def test_a_video_that_is_cut_short_gives_what_it_has(tmp_path, threads):
    path = write_video(tmp_path / "a.mkv", range(200), **B_FRAMES)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert [time for time, _ in frames(path, 1, threads)][:4] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("name", "metadata", "start"),
    [
        ("a.mp4", {"creation_time": "2023-06-01T10:15:30Z"}, datetime(2023, 6, 1, 10, 15, 30, tzinfo=UTC)),
        ("a.mkv", {"creation_time": "2023-06-01T10:15:30Z"}, datetime(2023, 6, 1, 10, 15, 30, tzinfo=UTC)),
        ("ch01_20230601101530.mp4", {"creation_time": "1970-01-02T00:00:00Z"}, datetime(2023, 6, 1, 10, 15, 30)),
        ("a.mp4", {}, None),
    ],
)
def test_the_start_time_comes_from_the_container_and_else_from_the_name(tmp_path, name, metadata, start):
    info = probe(write_video(tmp_path / name, range(25), metadata=metadata))
    assert (info.width, info.height, info.duration, info.start) == (96, 64, 1, start)


def test_a_phones_location_tag_is_a_position(tmp_path):
    path = write_video(tmp_path / "a.mp4", range(5), metadata={"location": "+45.5000-015.2500/"})
    assert probe(path).position == Position(-15.25, 45.5)


def test_a_title_that_is_not_utf_8_does_no_harm(tmp_path):
    path = write_video(tmp_path / "a.avi", range(5), codec="mpeg4", metadata={"title": "Strasse"})
    path.write_bytes(path.read_bytes().replace(b"Strasse", b"Stra\xdfe "))
    assert probe(path).width == 96


def test_a_playlist_under_a_videos_name_is_not_followed(tmp_path):
    write_video(tmp_path / "clip.ts", range(5))
    with WebServer(tmp_path) as server:
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{server.url}/clip.ts\n#EXT-X-ENDLIST\n"
        for text in (playlist, "ffconcat version 1.0\nfile clip.ts\n"):
            (tmp_path / "a.ts").write_text(text)
            with pytest.raises(ImageError, match="not a video"):
                probe(tmp_path / "a.ts")
    assert not server.requests
