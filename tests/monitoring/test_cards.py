import mmap
import os

import pytest

from lineage.monitoring import ascend, nvidia
from lineage.monitoring.cards import cards_of
from lineage.monitoring.processes import JobProcesses
from tests.monitoring import npu_smi


def readings(cards):
    return [(card.name, card.use, card.memory >> 20, card.power) for card in cards]


@pytest.fixture
def job():
    return JobProcesses(None)


@pytest.fixture
def mapped_device(tmp_path):
    device = tmp_path / "davinci_manager"
    device.write_bytes(b"0")
    with device.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ):
        yield str(tmp_path / "davinci")


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("910B", [("npu3", 0, 3396, 88.6), ("npu4", 87, 20687, 301.4)]),
        ("910A", [("npu2", 64, 30750, 70.8)]),
        ("910C", [("npu2", 12, 3415, 186.3), ("npu3", 95, 49207, None)]),
        ("310P", [("npu0", 0, 1175, None), ("npu1", 12, 8322, None)]),
        ("310B", [("npu0", 0, 3628, None)]),
        ("950", [("npu3", 71, 2048, 420.5)]),
    ],
)
def test_each_kind_of_ascend_card_is_read(kind, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", npu_smi.install(tmp_path, npu_smi.printing(kind)))
    assert readings(ascend.read_cards()) == expected


@pytest.mark.parametrize(
    ("kind", "own"), [("910B", "npu4"), ("910C", "npu3"), ("310P", "npu1"), ("950", "npu3")]
)
def test_only_cards_that_list_a_process_of_the_job_count(kind, own, job):
    assert [each.name for each in cards_of(job, ascend.parse_cards(npu_smi.table(kind)), ascend.DEVICE)] == [
        own
    ]
    assert cards_of(job, ascend.parse_cards(npu_smi.table(kind, pid=4194003)), ascend.DEVICE) == []


@pytest.mark.parametrize(("kind", "own"), [("910B", ["npu4"]), ("910A", ["npu2"]), ("910C", [])])
def test_in_a_container_the_cards_in_use_count_if_the_job_accounts_for_them_all(
    kind, own, job, mapped_device
):
    cards = ascend.parse_cards(npu_smi.table(kind, pid=4194003))
    assert [each.name for each in cards_of(job, cards, mapped_device)] == own


def test_output_that_is_cut_anywhere_gives_no_wrong_card():
    for kind in npu_smi.TABLES:
        text = npu_smi.table(kind)
        whole = readings(ascend.parse_cards(text))
        for end in range(0, len(text), 7):
            cut = readings(ascend.parse_cards(text[:end]))
            assert cut == whole[: len(cut)]


@pytest.mark.parametrize(
    "script", ["echo 'dcmi module initialize failed. ret is -8005'; exit 187", "exec sleep 60"]
)
def test_an_npu_smi_that_fails_or_hangs_gives_no_cards(script, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", npu_smi.install(tmp_path, script))
    monkeypatch.setattr(ascend, "TIMEOUT_SECONDS", 0.2)
    assert ascend.read_cards() == []


@pytest.mark.usefixtures("nvml")
def test_nvidia_cards_give_what_they_support(job):
    cards = nvidia.read_cards()
    assert readings(cards) == [
        ("gpu0", 100, 70011, 312.45),
        ("gpu1", 43, 1536, None),
        ("gpu2", None, 9216, 88),
    ]
    assert cards[1].pids == {4194001, os.getpid()}
    assert cards_of(job, cards, nvidia.DEVICE) == cards[1:]


@pytest.mark.usefixtures("nvml")
def test_missing_tools_are_told_from_idle_ones(monkeypatch, tmp_path):
    monkeypatch.setenv("NVML_NO_DRIVER", "1")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert nvidia.read_cards() is None
    assert ascend.read_cards() is None
    monkeypatch.setattr(nvidia, "LIBRARY", str(tmp_path / "missing.so"))
    assert nvidia.read_cards() is None
