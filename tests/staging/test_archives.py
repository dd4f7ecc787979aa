import os
import tarfile
import zipfile
from pathlib import Path

import pytest

from lineage import LineageError
from lineage.staging import origin_of, stage_job
from tests.support.trees import read_tree, tarred, zipped

WINDOWS, UNIX = 0, 3
FILES = {"train/猫 1.jpg": b"cat", "train/狗 b.txt": b"", "labels.csv": b"1,2\n" * 500}


@pytest.fixture
def unpack(obs):
    return lambda content, name="set.zip": stage_job({"data_url": obs.put(name, content)}).data


def undeclared(names, encoding, system):
    """A zip whose names are in a code page, without the UTF-8 flag. Python cannot write one."""
    raw = [name.encode(encoding) for name in names]
    stand_ins = [chr(ord("A") + index) * len(name) for index, name in enumerate(raw)]
    infos = [zipfile.ZipInfo(name) for name in stand_ins]
    for info in infos:
        info.create_system = system
    content = zipped(dict.fromkeys(infos, b"x"))
    for stand_in, name in zip(stand_ins, raw):
        content = content.replace(stand_in.encode(), name)
    return content


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("我的 数据.zip", zipped(FILES)),
        ("我的 数据.ZIP", zipped(FILES)),
        ("我的 数据.tar", tarred(FILES, "w")),
        ("我的 数据.tar.gz", tarred(FILES)),
        ("我的 数据.tgz", tarred({f"./{name}": content for name, content in FILES.items()})),
        ("我的 数据.tar.xz", tarred(FILES, "w:xz")),
        ("我的 数据.tar.gz", zipped(FILES)),
        ("我的 数据.tar", tarred(FILES, "w", encoding="gbk")),
    ],
    ids=["zip", "capitals", "tar", "tar.gz", "dotted", "xz", "misnamed", "gbk-tar"],
)
def test_an_archive_is_unpacked_into_a_folder_of_its_name(unpack, name, content):
    folder = unpack(content, name)
    assert folder.name == "我的 数据"
    assert read_tree(folder.parent) == {f"我的 数据/{name}": content for name, content in FILES.items()}
    assert origin_of(folder / "train") == f"obs://bucket/{name}"


@pytest.mark.parametrize(
    ("names", "encoding", "system"),
    [
        (["训练集/猫 1.jpg", "说明.txt"], "gbk", WINDOWS),
        (["图片/a.jpg"], "gbk", WINDOWS),  # These bytes are valid UTF-8 too.
        (["图片/a.jpg", "训练集/b.jpg"], "gbk", UNIX),
        (["誠實.txt"], "gbk", WINDOWS),  # Its second byte is a backslash's.
        (["训练集/猫.jpg"], "utf-8", WINDOWS),
        (["cafés.txt"], "utf-8", UNIX),
        (["café.txt"], "cp437", WINDOWS),
    ],
)
def test_zip_names_without_a_declared_encoding_are_read_as_they_were_meant(unpack, names, encoding, system):
    assert read_tree(unpack(undeclared(names, encoding, system))) == dict.fromkeys(names, b"x")


def test_backslashes_are_folders_and_the_finders_notes_are_dropped(unpack):
    folder = unpack(zipped({"a\\b.jpg": b"b", "__MACOSX/a/._b.jpg": b"note", "no pictures/": b""}))
    assert read_tree(folder) == {"a/b.jpg": b"b"}
    assert sorted(os.listdir(folder)) == ["a", "no pictures"]


@pytest.mark.parametrize("first", ["inner.zip", "PKU-data.zip"])
def test_a_tar_that_holds_a_zip_is_a_tar(unpack, first):
    files = {first: zipped({"a": b"a"})}
    assert read_tree(unpack(tarred(files, "w"), "set.tar")) == files


def test_links_that_stay_inside_are_kept(unpack):
    folder = unpack(tarred({"b/soft": (tarfile.SYMTYPE, "../a"), "a": b"a", "hard": (tarfile.LNKTYPE, "a")}))
    assert read_tree(folder) == {"a": b"a", "b/soft": b"a", "hard": b"a"}


def zip_with_link(link):
    info = zipfile.ZipInfo("link")
    info.external_attr = 0o120777 << 16
    return zipped({info: link})


@pytest.mark.parametrize(
    "make",
    [
        lambda outside: zipped({"ok": b"", "../escaped": b"x"}),
        lambda outside: zipped({"..\\escaped": b"x"}),
        lambda outside: zipped({f"{outside}/escaped": b"x"}),
        lambda outside: zip_with_link(".."),
        lambda outside: tarred({"a/../../escaped": b"x"}),
        lambda outside: tarred({f"{outside}/escaped": b"x"}),
        lambda outside: tarred({"link": (tarfile.SYMTYPE, outside)}),
        lambda outside: tarred({"link": (tarfile.SYMTYPE, outside), "link/escaped": b"x"}),
        lambda outside: tarred({"here": (tarfile.SYMTYPE, "."), "up": (tarfile.SYMTYPE, "here/..")}),
        lambda outside: tarred({"hard": (tarfile.LNKTYPE, "../other")}),
        lambda outside: tarred({"pipe": (tarfile.FIFOTYPE, "")}),
    ],
)
def test_a_member_that_would_reach_outside_is_refused(unpack, tmp_path, make):
    with pytest.raises(LineageError, match=r"obs://bucket/set.zip: .*(outside|another member|a pipe)"):
        unpack(make(str(tmp_path)))
    assert read_tree(tmp_path) == {}


def flipped(content, index):
    damaged = bytearray(content)
    damaged[index] ^= 0xFF
    return bytes(damaged)


@pytest.mark.parametrize(
    "content",
    [
        b"<html>Not found</html>",
        zipped(FILES)[:-30],
        flipped(zipped({"a": b"abc" * 99}), 33),
        tarred(FILES)[:-30],
        flipped(tarred(FILES), -6),
        tarred(FILES, "w")[:1024],
        tarred(FILES, "w")[:2100],
        flipped(tarred(FILES, "w"), 1030),
    ],
    ids=["html", "cut-zip", "bad-zip", "cut-gz", "bad-sum", "cut-at-header", "cut-in-file", "bad-header"],
)
def test_a_damaged_archive_is_an_error_and_leaves_nothing(unpack, content):
    with pytest.raises(LineageError, match=r"cannot unpack obs://bucket/set.zip: .* again"):
        unpack(content)
    assert read_tree("scratch") == {}


def test_an_archive_without_files_is_empty(unpack):
    with pytest.raises(LineageError, match=r"set\.zip is empty"):
        unpack(zipped({"folder/": b""}))


def test_a_password_is_named_as_the_cause(unpack):
    content = bytearray(zipped({"a": b"a"}))
    content[content.index(b"PK\x01\x02") + 8] |= 1
    with pytest.raises(LineageError, match="needs a password"):
        unpack(bytes(content))


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize(
    ("variable", "exact"), [("LINEAGE_ARCHIVE_MAX_MEMBERS", 3), ("LINEAGE_ARCHIVE_MAX_BYTES", 2003)]
)
def test_an_archive_past_a_limit_is_refused_until_the_limit_is_raised(
    unpack, monkeypatch, pack, variable, exact
):
    monkeypatch.setenv(variable, str(exact - 1))
    with pytest.raises(LineageError, match=f"set.zip: it holds more than {exact - 1:,} .* raise {variable}"):
        unpack(pack(FILES))
    assert read_tree("scratch") == {}
    monkeypatch.setenv(variable, str(exact))
    assert read_tree(unpack(pack(FILES))) == FILES


def test_a_local_archive_is_unpacked_in_scratch_and_has_no_bucket_url(tmp_path):
    Path("set.zip").write_bytes(zipped(FILES))
    folder = stage_job({"data_url": "set.zip"}).data
    assert tmp_path / "scratch" in folder.parents
    assert read_tree(folder) == FILES
    assert origin_of(folder) is None
