import numpy as np
import pytest
from PIL import EpsImagePlugin, ExifTags, Image

from tests.io.clips import difference, numbered, numbers
from tests.support.helpers import png, write_tree
from vps_jax import UserError, read_video
from vps_jax.io import frame_folders
from vps_jax.io.images import encode_image, picture_formats
from vps_jax.io.video import videos_in


def write_frames(folder, names):
    write_tree(folder, {name: png(numbered(n)) for n, name in enumerate(names)})
    return folder


@pytest.mark.parametrize(
    "stems",
    [
        "7.0 7.05 7.1 7.15 7.2 10.0",
        "t_0.25s t_0.5s t_0.75s t_1s t_1.5s",
        "0.05 0.10 0.2",
        "1.8 1.9 1.10 1.11 2.1",
        "2024.1.9 2024.1.11 2024.2.1",
        "7 7.25 7.5 8",
    ],
)
def test_numbers_with_a_point(stems, tmp_path):
    names = [f"{stem}.png" for stem in stems.split()]
    assert [file.name for file in read_video(write_frames(tmp_path, names)).files] == names


def test_a_span_of_a_folder(tmp_path):
    video = read_video(write_frames(tmp_path, [f"{n}.png" for n in range(12)]), 0.3, "0:01", 3)
    assert [file.stem for file in video.files] == ["3", "6", "9"] and numbers(video) == [3, 6, 9]
    assert video.length == video.count_frames() == 3 and video.start_time == 0.3
    assert [seconds for _, seconds in video.timed()] == pytest.approx([0.3] * 3)
    assert video.can_repeat and not video.is_live and video.name == tmp_path.name
    with pytest.raises(UserError, match=r"ends at 1\.2 s"):
        read_video(tmp_path, start=5)


@pytest.mark.parametrize(
    ("suffix", "channels"), [(".png", ()), (".png", (3,)), (".tif", (3,)), (".pgm", ())]
)
def test_twelve_bits_in_sixteen_get_one_scale(suffix, channels, tmp_path):
    for n, value in enumerate([160, 4095, 1600]):
        pixels = np.full((4, 4, *channels), value, np.uint16)
        (tmp_path / f"{n}{suffix}").write_bytes(encode_image(pixels, suffix))

    def levels(**options):
        return [frame.max() for frame in read_video(tmp_path, **options)]

    assert levels() == [10, 255, 100] and levels(start=0.2) == [100]
    assert levels(bit_depth=16) == [0, 15, 6] and levels(bit_depth=10) == [40, 255, 255]


def test_a_frame_beyond_the_scale_names_the_flag(tmp_path, monkeypatch):
    monkeypatch.setattr(frame_folders, "_SAMPLES", 2)
    values = enumerate([900, 4000, 900])
    write_tree(tmp_path, {f"{n}.png": png(np.full((4, 4), x, np.uint16)) for n, x in values})
    with pytest.raises(UserError, match=r"1\.png.*--bit_depth=12"):
        list(read_video(tmp_path))


def test_every_kind_of_picture(tmp_path):
    assert "HEIF" in picture_formats()
    suffixes = "jpg avif jfif ppm JPG HEIC gif tga jp2 qoi pcx webp".split()  # noqa: SIM905
    for n, suffix in enumerate(suffixes):
        Image.fromarray(numbered(n)).save(tmp_path / f"IMG_{n}.{suffix}")
    write_tree(tmp_path, {"IMG_12": png(numbered(12)), "notes.txt": "a", "LICENSE": "a"})
    assert numbers(read_video(tmp_path)) == list(range(13))
    assert numbers(read_video(tmp_path / "IMG_5.HEIC")) == [5]


def test_a_heic_is_turned_once(tmp_path):
    assert "HEIF" in picture_formats()
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    Image.fromarray(numbered(5)).save(tmp_path / "a.heic", exif=exif.tobytes(), quality=95)
    assert difference(list(read_video(tmp_path)), [np.rot90(numbered(5), -1)]) < 5


def test_an_animation_is_a_video(tmp_path):
    first, *rest = (Image.fromarray(numbered(n)) for n in range(3))
    for name in "a.gif", "a.png":
        first.save(tmp_path / name, save_all=True, append_images=rest, duration=50)
        assert numbers(read_video(tmp_path / name)) == [0, 1, 2]


@pytest.mark.parametrize("name", ["1.HEIC", "1.jxl", "1.CR2", "1.eps", "1.ppm"])
def test_a_picture_that_cannot_be_read_is_named_at_once(name, tmp_path):
    write_tree(write_frames(tmp_path, ["0.png"]), {name: b"\0\0\0\x18ftypheic"})
    with pytest.raises(UserError, match=f"{name}.*Save it as PNG"):
        read_video(tmp_path)


def test_ghostscript_never_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(EpsImagePlugin, "Ghostscript", lambda *_, **__: pytest.fail("It ran."))
    Image.fromarray(numbered(0)).save(tmp_path / "0.png", "EPS")
    with pytest.raises(UserError, match=r"0\.png"):
        list(read_video(tmp_path))


def test_a_folder_of_videos(tmp_path):
    names = ["clip2.MP4", "clip10.mkv"]
    beside = ["clip2.jpg", "clip10.mkv.png", "clip10-thumb.jpg", "poster.jpg", "._a.mp4", "a.srt"]
    write_tree(tmp_path, dict.fromkeys(names + beside, ""))
    assert videos_in(tmp_path) == [tmp_path / name for name in names]
    with pytest.raises(UserError, match="holds videos"):
        read_video(tmp_path)
    write_frames(tmp_path, ["clip2_0001.png", "frames/0.png"])
    with pytest.raises(UserError, match="both videos"):
        videos_in(tmp_path)
    for other in tmp_path / "frames", tmp_path / names[0], tmp_path / "absent", "-", "camera:0":
        assert videos_in(other) == []
