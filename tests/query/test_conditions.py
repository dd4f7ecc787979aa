import calendar
import math
import time

import pytest

from lineage import LineageError
from lineage.query import select_runs, tag_run
from lineage.run import Artifact
from tests.query.making import write

VALUES = {
    "eight": 8,
    "false": False,
    "half": 0.5,
    "inf": math.inf,
    "list": [3, 64],
    "nan": math.nan,
    "none": None,
    "sixteen": 16,
    "text": "128",
    "true": True,
    "word": "auto",
}
OTHERS = {
    "eight": {"seed": 2**63 + 1, "LR": 1, "lr": 2, "top-1": 0.8765432109876543, "a.b": 1, "a": {"b": 2}},
    "half": {"seed": 2**63, "LR": 2, "lr": 1, "Aug": {"flip": True}, "准确率": 0.9, 'it\'s "x"': 1},
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    for number, (name, value) in enumerate(VALUES.items()):
        user = {"x": value, **OTHERS.get(name, {})}
        write(folder / name, user=user, training={"epoch": number}, started=1.7e9 + number * 86400)
    return folder


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("user.x > 0.9", "eight inf sixteen"),
        ("not user.x > 0.9", "half"),
        ("user.x != 8", "half inf sixteen"),
        ("user.x between 0 and 200", "eight half sixteen"),
        ("user.x = 1 or user.x = 128", ""),
        ("user.x - user.x >= 0", "eight half sixteen"),
        ("ln(user.x - 8) > 0", "inf sixteen"),
        ("sqrt(user.x - 9) > 2 or log(user.x - 8) is null and epoch = 0", "eight inf sixteen"),
        ("user.x > epoch * 2", "eight inf sixteen"),
        ("run > 0", ""),
        ("user.x", "true"),
        ("not user.x", "false"),
        ("user.x = false", "false"),
        ("user.x = 'auto' or user.x = '8'", "word"),
        ("user.x != 'auto' and epoch < 3", "eight false half"),
        ("user.x in (8, 'auto', true)", "eight true word"),
        ("user.x not in (8, 'auto') and epoch between 5 and 7", "nan sixteen"),
        ("user.x is null", "none"),
        ("isnan(user.x)", "nan"),
        ("user.x in ('NaN', 'Infinity')", "inf nan"),
        ("user.x::double > 10", "inf sixteen text"),
        ("started::date > date '2023-11-22' and epoch > 9", "word"),
        ("user.x like 'au%'", "word"),
        ("list_contains(user.x, 64)", "list"),
        ("user.x[2] = 64", "list"),
        ("user.x = [3, 64]", "list"),
        ("coalesce(user.lr, 0) < 2 and epoch < 3", "false half"),
        ("user.seed = 9223372036854775809", "eight"),
        ("user.LR = 1", "eight"),
        ("user.lr = 1", "half"),
        ("USER.aug.FLIP", "half"),
        ('user."top-1" = 0.8765432109876543', "eight"),
        ('"user.top-1" > 0', "eight"),
        ('user."a.b" = 1 and user.a.b = 2', "eight"),
        ('user.准确率 > 0.5 and user."it\'s ""x""" = 1', "half"),
        ("started < '2023-11-16 10:00:00Z' -- the first two", "eight false"),
        ("started < now() - interval 1 day and status = 'completed' and epoch = 0", "eight"),
        ("seed > 0 or network = 'Net'", ""),
    ],
)
def test_a_condition_sees_only_values_of_the_type_that_it_asks_about(base, where, expected):
    assert select_runs(base, where).names == expected.split()


def test_numbers_sort_as_numbers_and_nan_and_unknown_come_last_in_both_directions(base):
    assert " ".join(select_runs(base, sort="user.x").names) == (
        "half eight sixteen inf false true text word list nan none"
    )
    assert " ".join(select_runs(base, sort="-user.x").names) == (
        "inf sixteen eight half true false word text list nan none"
    )


@pytest.mark.parametrize("arguments", [{"where": "user.Lr = 1"}, {"sort": "user.Lr"}])
def test_a_name_that_fits_two_columns_is_an_error(base, arguments):
    with pytest.raises(LineageError, match=r"ambiguous: write user\.LR or user\.lr"):
        select_runs(base, **arguments)


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("epoch >", "syntax error"),
        ("epoch + 1", "neither true nor false"),
        ("epoch", "neither true nor false"),
        ("true order by 1", "one condition"),
        ("nonsense(epoch)", "nonsense"),
        ('status = "zzzzzz"', "single quotes"),
    ],
)
def test_a_bad_condition_is_one_line(base, where, cause):
    with pytest.raises(LineageError, match=cause) as raised:
        select_runs(base, where)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "where",
    [
        "exists (select * from read_text('{folder}/note.txt'))",
        "run in (from '{folder}/note.txt')",
        "true; copy (select 1) to '{folder}/made.csv'",
        "true union select 1 from read_text('{folder}/note.txt')",
    ],
)
def test_a_condition_reaches_no_file(base, tmp_path, where):
    (tmp_path / "note.txt").write_text("eight")
    with pytest.raises(LineageError, match="cannot use the condition"):
        select_runs(base, where.format(folder=tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["note.txt"]


def test_the_engine_itself_refuses_files_and_cannot_be_told_otherwise(tmp_path):
    import duckdb

    from lineage.query.table.sql.sandbox import Sandbox

    (tmp_path / "note.txt").write_text("text")
    for sql in (f"select * from read_text('{tmp_path}/note.txt')", "set enable_external_access = true"):
        with pytest.raises(duckdb.Error, match=r"disabled|locked"):
            Sandbox().run(sql)


@pytest.fixture
def clock(monkeypatch):
    def set_zone(zone):
        monkeypatch.setenv("TZ", zone)
        time.tzset()

    yield set_zone
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("zone", "month", "hours"),
    [
        ("CST-8", 6, 8),
        ("Asia/Shanghai", 6, 8),
        ("IST-5:30", 6, 5.5),
        ("<-11>11", 6, -11),
        ("CET-1CEST,M3.5.0,M10.5.0/3", 6, 2),
        ("CET-1CEST,M3.5.0,M10.5.0/3", 1, 1),
    ],
)
def test_times_are_those_of_the_users_clock_in_every_form(tmp_path, clock, zone, month, hours):
    midnight = calendar.timegm((2025, month, 2, 0, 0, 0)) - hours * 3600
    for name, start in (("before", midnight - 60), ("after", midnight + 60), ("now", time.time())):
        write(tmp_path / name, started=start, updated=start)
    clock(zone)
    day, in_utc = f"2025-{month:02}-02", time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime(midnight))
    forms = (
        f"started between '{day}' and '{day} 00:02'",
        f"updated::date = '{day}' and date_trunc('day', started) = date '{day}'",
        f"started > timestamp '{day} 00:00:00' and hour(started) = 0 and started::time < '00:30'",
        f"strftime(started, '%Y-%m-%d %H:%M') = '{day} 00:01' and started like '{day} 00:01%'",
        f"started > '{in_utc}' and epoch(started) = {midnight + 60}",
    )
    assert select_runs(tmp_path, " and ".join(forms)).names == ["after"]
    today = "started > now() - interval 20 minute"
    today += " and started >= current_date - 1 and current_timestamp::date = today()"
    assert select_runs(tmp_path, today).names == ["now"]


def test_a_clock_that_no_zone_has_is_refused_only_for_times(base, clock):
    clock("ODD-1:23")
    assert select_runs(base, "epoch = 0").names == ["eight"]
    with pytest.raises(LineageError, match="set TZ"):
        select_runs(base, "started > '2020-01-01'")


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagged")
    tag_run(write(folder / "a", artifacts=(Artifact("/net.onnx"),), user={"layers": [8]}), ["best", "paper"])
    tag_run(write(folder / "b", user={"layers": [8, 4]}), "bad")
    write(folder / "c")
    return folder


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("tags = 'paper'", "a"),
        ("'bad' = TAGS", "b"),
        ("tags != 'bad'", "ac"),
        ("not tags = 'paper'", "bc"),
        ("tags in ('bad', 'best')", "ab"),
        ("tags not in ('bad', 'best')", "c"),
        ("tags like 'b%'", "ab"),
        ("tags not ilike 'PA%'", "bc"),
        ("'bad' in tags", "b"),
        ("tags = ['bad']", "b"),
        ("artifacts like '%.onnx'", "a"),
        ("artifacts != '/net.onnx'", "bc"),
    ],
)
def test_tags_and_artifacts_are_compared_item_by_item(tagged, where, expected):
    assert "".join(select_runs(tagged, where).names) == expected


@pytest.mark.parametrize(
    "where", ["layers = 8", "layers > 4", "layers = '8'", "layers in (8, 4)", "tags > 'a'"]
)
def test_any_other_list_beside_a_single_value_is_refused_with_the_cure(tagged, where):
    with pytest.raises(LineageError, match=r"is a list; .*list_contains"):
        select_runs(tagged, where)
