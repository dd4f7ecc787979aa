import ast
import sys

import pytest

from lineage.provenance.snapshot import SnapshotFile, redacting
from lineage.provenance.snapshot.redacting import without_secrets
from lineage.redaction import is_credential_file, redact, remember_credentials

AK, SK = "MADEUP3XK0QZ7M2ND5RT", "m4DeUp2LmX0vTn5YbK7cHs1WdJ4fGp9AeU3iRo6N"


@pytest.mark.parametrize(
    "source",
    [
        'sk = "{0}"\nsame = "{0}"',
        'AK, SK = "a{0}", "{0}"',
        'parser.add_argument(\n    "--secret_key",\n    type=str,\n    default="{0}",\n)',
        'parser.add_argument("-k", "--sk", help="the key (of OBS)", default="{0}")',
        'user, self.password = name(1, 2), "{0}"',
        'ak, sk = (\n    "a{0}",\n    "{0}",\n)',
        'sk = os.getenv("SECOND", "{0}")',
        'sk = os.environ.get("SECOND") or "{0}"',
        'connect(password=given if given else "{0}")',
        'SECRET_KEY = \\\n    "{0}"',
        'SECRET_KEY = "first" + "{0}"',
        'os.environ["S3_SECRET_ACCESS_KEY"] = "{0}"',
        'PASSWORD = (\n    "{0}"\n)',
        'mox.file.set_auth(ak="a{0}", sk="{0}")',
        'url = "https://me:{0}@example.org/x"',
        '密码 = "{0}"',
        'db = pymysql.connect("db", "root", "{0}", "runs")',
        'ftp = FTP(\n    host(),  # Ours\n    "me",\n    "{0}",\n)',
        'CODE = "{0}"\nsmtp.login(SENDER, CODE)',
        'smtp.login(  ############\n    "me", "{0}")\nf.login(  ' + "# " * 40 + "\n)",
        'password = "${0}"',
        'password = "a{{{0}"',
        'password: str | None = "{0}"',
        'api_key: SecretStr = SecretStr("{0}")',
        'from pymysql import connect\nconnect("db", "me", "{0}")',
        'run(["sshpass", "-p", "{0}", "scp"])',
        'run(["mysql", "-uroot", "-p{0}"])',
        'flags.DEFINE_string("password", "{0}", "Of the database")',
        'wandb.login(relogin=True, key="{0}")',
        'self.password = self.again = "{0}"',
        'setattr(cfg, "password", "{0}")',
        'os.system("obsutil config -i=me -k={0}")',
        'Search(http_auth=("me", "{0}"))',
        'P = "{0}"\nconnect(password=P)',
        'def notify(self, user, password): ...\nmail.notify("me", "{0}")',
        f'client = ObsClient("{AK}", "{SK}")',
    ],
)
def test_a_secret_is_hidden_in_every_file_and_the_code_still_parses(source):
    text = source.format("s3cr3tV4lue")
    (file,), _ = without_secrets([SnapshotFile("a.py", "module", text.encode())], ())
    assert file.redacted
    assert not [each for each in ("s3cr3tV4lue", AK, SK) if each in file.text]
    ast.parse(file.text)


def test_innocent_code_stays_even_beside_a_password_that_is_a_word():
    text = b'import mindspore\ntoken = next(tokens)\npad_token = "<pad>"\nrows.sort(key=len)\n'
    text += b'sk = os.getenv("SK")\nsecret, mode = None, "fast"\nadd("--sk")\nadd("--net", default="a")\n'
    text += b'sk = os.environ["SK"] or ""\nif password == given or "x" in given: pass\n'
    text += b'load(ckpt_key="resnet50v2backbone0", sort_key="val2017instances_x")\n'
    files = [SnapshotFile("a.py", "module", text), SnapshotFile("b.py", "module", b'password = "mindspore"')]
    assert [file.content for file in without_secrets(files, ())[0]] == [text, b'password = "***"']


@pytest.mark.parametrize("works", [True, False])
def test_much_code_is_searched_by_another_process_and_here_if_that_fails(monkeypatch, works):
    searched, search = [], redacting._search
    monkeypatch.setattr(redacting, "_search", lambda *text: searched.append(text[0]) or search(*text))
    monkeypatch.setattr(sys, "executable", sys.executable if works else "/bin/false")
    monkeypatch.setattr(redacting, "_SCAN_SECONDS", 60)
    texts = {"big.py": f"x = {works}\n" * 70_000, "keys.py": f"y = {works}, '{SK}'", "uses.py": f"{works}"}
    files, _ = without_secrets([SnapshotFile(name, "module", t.encode()) for name, t in texts.items()], ())
    assert [file.text for file in files] == [texts["big.py"], f"y = {works}, '***'", f"{works}"]
    assert searched == (["keys.py"] if works else list(texts))


def test_credential_files_are_known_by_their_names():
    secret = [".env.local", "prod.env", "credentials.json", "obs_secrets.yaml", "kaggle.json", ".aws/config"]
    innocent = ["tokenizer_config.json", "environment.yaml", "keypoints.py", "secretary.py", "config.yaml"]
    assert [name for name in secret + innocent if is_credential_file(f"/p/{name}")] == secret


def modules(*texts):
    return [SnapshotFile(f"{number}.py", "module", text.encode()) for number, text in enumerate(texts)]


def test_what_a_source_file_shows_to_be_secret_is_hidden_in_values_and_text():
    without_secrets(modules('P = "made-up-1"\npymysql.connect("db", "root", P)'))
    assert redact({"P": "made-up-1", "error": "made-up-1 was refused"}) == {
        "P": "***",
        "error": "*** was refused",
    }


def test_a_password_that_is_a_word_or_a_number_is_hidden_only_where_it_stands_alone():
    without_secrets(modules('password = "mindspore"\ndb_pass = "123456"'))
    text = "/opt/mindspore/bin, mindspore.nn, loss 0.123456"
    assert redact(f"{text}: tried mindspore and 123456.") == f"{text}: tried *** and ***."


@pytest.mark.parametrize("given", ["-p 4711", "-p4711", "-p=4711"])
@pytest.mark.parametrize("option", ['parser.add_argument("-p", "--password")', '@option("--db-pass", "-p")'])
def test_a_secret_options_other_spelling_is_hidden(monkeypatch, given, option):
    words = ["train.py", *given.split(), "-e", "90"]
    monkeypatch.setattr(sys, "argv", words)
    without_secrets(modules(option))
    assert " ".join(redact(words)) == f"train.py {given.replace('4711', '***')} -e 90"


def test_a_letter_that_another_parser_uses_for_something_else_stays(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train.py", "-p", "1000"])
    without_secrets(modules('a.add_argument("-p", "--password")', 'b.add_argument("-p", "--print-every")'))
    assert redact(sys.argv) == ["train.py", "-p", "1000"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("secrets.yaml", "user: lovelace\nhost: db.example.org\nmysql: made-up-1  # Ours\nrate: 0.00001\n"),
        ("credentials.json", '{"user": "lovelace", "port": 3306, "pin": "made-up-1"}'),
        ("secrets.ini", "[db]\r\npin = made-up-1 \t\r\n"),
        (".env", "MODEL=resnet50\nexport DB_PASS=made-up-1\n"),
        (".netrc", "machine db.example.org login lovelace password made-up-1\n"),
        ("credentials.py", 'USER = "lovelace"\nMAIL = "made-up-1"\nopen(f, encoding="resnet50")\n'),
        ("secrets.yml", "keys:\n  - made-up-1\n"),
        ("hf_token.txt", "made-up-1"),
        ("token", "\ufeffmade-up-1\r\n"),
    ],
)
def test_what_a_credential_file_holds_is_hidden_wherever_it_turns_up(tmp_path, name, text):
    (tmp_path / name).write_text(text, "utf-8")
    remember_credentials(str(tmp_path / name))
    innocent = "lovelace trains resnet50 at 0.00001 on db.example.org"
    assert redact(f"{innocent} with made-up-1") == f"{innocent} with ***"


def test_a_dataset_that_is_only_named_like_credentials_teaches_nothing(tmp_path):
    (tmp_path / "passwords.txt").write_text("a: resnet50\n" * 5000)
    remember_credentials(str(tmp_path / "passwords.txt"))
    assert redact("resnet50") == "resnet50"
