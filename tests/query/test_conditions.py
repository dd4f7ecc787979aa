import math

import pytest

from lineage import LineageError
from lineage.query import select_runs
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
