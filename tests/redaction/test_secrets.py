import json
from pathlib import Path

import pytest

from lineage.redaction import redact, redact_file, secrets_in

SECRET = "Zq7xW2pL9vB4nM6kT1"


@pytest.mark.parametrize(
    "value",
    [
        f"https://alice:{SECRET}@example.org/repo.git",
        f"https://{SECRET}@example.org/repo.git",
        f"https://alice:p@{SECRET}@example.org/repo.git",
        f"ssh://git:{SECRET}@example.org/repo.git",
        f"https://bucket.example.org/a.zip?AccessKeyId={SECRET}&Expires=1&Signature={SECRET}%3D",
        f"https://example.org/a?X-Amz-Credential={SECRET}%2F1&X-Amz-Security-Token={SECRET}&sig={SECRET}",
        f"--api-key={SECRET}",
        ["train.py", "--hf_token", SECRET, "--lr", "0.1"],
        ["train.py", f"--password=with space {SECRET}"],
        ["train.py", "--sk", SECRET, f"wandb.key={SECRET}"],
        f"Command 'upload --secret {SECRET}' failed",
        f"Command '['upload', '--password', '{SECRET}']' returned non-zero exit status 1",
        f"401 for headers {{'Authorization': 'Bearer {SECRET}'}}",
        f"Authorization: Basic {SECRET}",
        f'{{"secretAccessKey": "{SECRET}"}}',
        f"login failed, password: {SECRET}",
        f"bad credential ghp_{SECRET}{SECRET}",
        f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n-----END RSA PRIVATE KEY-----",
        {"obs": {"ak": SECRET, "SK": SECRET}},
        {"credentials": {"user": "alice", "pin": SECRET}},
        {"tokens": [SECRET], "key": SECRET, "enc_key": SECRET, "DB_PASSWORD": SECRET},
        {f"https://a:{SECRET}@example.org": 1},
        f"s3://AK:abc/{SECRET}@bucket/a",
        f"mysql://root:Pa#{SECRET}@db",
        f"password=ab,cd;{SECRET} was refused",
        {"api_keys": {"wandb": SECRET}, "tokens": {"hub": SECRET}, "auth": ["bob", SECRET]},
        {"password_db": SECRET, "token_gitee": SECRET, "gitee_token": SECRET},
        ["--opts", "WANDB.API_KEY", SECRET],
        {"db_pw": SECRET, "pw": SECRET, "dbpwd": SECRET, "mysqlPw": SECRET, "creds": {"a": SECRET}},
        {"密码": SECRET, "数据库密码": SECRET, "obs_密钥": SECRET, "访问令牌": SECRET, "Passwort": SECRET},
        f"登录失败，密码：{SECRET}，请重试",
        {"headers": [["Accept", "*/*"], ["X-Api-Key", SECRET], ["Cookie", SECRET], ["token", SECRET]]},
        {"header": ["Authorization", SECRET], "env": [{"name": "HF_TOKEN", "value": SECRET}]},
        f"sent [('Accept', 'a'), ('X-Auth-Token', '{SECRET}')]",
        f"Cookie: theme=dark; session={SECRET}",
        f"connect(credentials={{'user': 'alice', 'more': {{'pin': '{SECRET}'}}}}) failed",
        f"connect(credentials=Login(user='alice', pin='{SECRET}'))",
        f"get(auth=('alice', '{SECRET}'))",
        f"credentials:\n  user: alice\n  pin: {SECRET}\n",
        f"redis://:{SECRET}@cache:6379/0",
        f"curl -u alice:{SECRET} example.org",
        f'{{"password": "a\\"{SECRET}"}}',
        *({name: SECRET} for name in ("pw_db", "pwd_mysql", "db_pw_prod", "secret_redis", "密码_db")),
        {"headers": ["Accept", "*/*", "X-Api-Key", SECRET], "env": [{"Name": "DB_PW", "Value": SECRET}]},
        ["train.py", "--header", "Authorization", SECRET],
        f"mysqldump -h db -uroot -p{SECRET} runs",
        f"sshpass -p '{SECRET}' scp a b && docker login -u alice -p {SECRET}",
        f"wandb login --relogin {SECRET * 3}",
        f"<Login><Password>{SECRET}</Password></Login>",
        json.dumps({"数据库密码": SECRET}),
        f"https://hooks.slack.com/services/T0/B0/{SECRET}",
        f"https://open.feishu.cn/open-apis/bot/v2/hook/{SECRET}",
        f"https://api.telegram.org/bot1234:{SECRET}/sendMessage",
        f"https://sctapi.ftqq.com/{SECRET}.send",
        f"postgresql+psycopg2://alice:p@ss/{SECRET}@db:5432/runs",
        f"mysql://root:a@b#{SECRET}@10.0.0.1/runs",
        f"mongodb://root:12345/{SECRET}@db",
        f"root:{SECRET}@tcp(db:3306)/runs",
        f"jdbc:oracle:thin:scott/{SECRET}@db:1521",
        f"redis-cli -h cache -a {SECRET} ping",
        f"登录失败，密码为{SECRET}",
        f"sent [(b'Authorization', b'Basic {SECRET}'), (b'X-Api-Key', b'{SECRET}')]",
        *({name: f"{SECRET}!"} for name in ("storepass", "Kennwort", "api_key_prod", "access_token_value")),
        {"auth_code": SECRET, "mailCode": SECRET, "robot": f"SEC{SECRET * 2}", "signer": f"{SECRET * 2}abcd"},
        ["train.py", "--wandb", SECRET],
        f"echo {SECRET} | sudo -S npu-smi info",
        Path(f"/mnt/a?token={SECRET}"),
        Path(f"https://alice:{SECRET}@example.org/a"),
    ],
    ids=str,
)
def test_a_secret_is_hidden(value):
    assert SECRET not in str(redact(value))


@pytest.mark.parametrize(
    "value",
    [
        {
            "use_cls_token": True,
            "pad_token": "[PAD]",
            "eos_token": "endoftext",
            "max_token": 512,
            "token": None,
        },
        {"tokenizer": "bert", "num_tokens": 3, "loss_per_token": 0.5, "token_file": "/a/b", "secret_size": 9},
        {"key": "accuracy", "sort_key": "val_loss", "monkey": "patch", "mask": "left", "task": "cls"},
        {"pass": "forward", "second_pass": "beam", "auth": "none", "signature": "serving_default"},
        ["train.py", "--use_cls_token", "True", "--use_cls_token=1", "--no-token", "--lr", "0.1"],
        "ssh://git@example.org/team/repo.git",
        "git@example.org:team/repo.git",
        "https://example.org/a@b?rev=1",
        "https://example.org:8080/a@b",
        {"placeholder_token": "person", "tokens": ["a", "b"], "token_model": "bert-base-uncased-v2"},
        {"password_file": "/run/a", "special_tokens": {"pad": "[PAD]"}, "columns": ["api_key", "name"]},
        {"cls_pw": 1.0, "obj_pw": 1, "密码文件": "/a", "令牌数": 5, "学习率": "cosine", "PWD": "/home/a"},
        {"pairs": [["key", "accuracy"], ["pad_token", "[PAD]"]], "metric": {"name": "top-1", "value": "a"}},
        "Tokenizer(token=None, password=None) got cls_pw=1.0",
        "KeyError: 'head.weight'",
        {"pw_act": "relu6", "db_pw_file": "a/b", "pass_name": "fusion", "words": ["the", "cookie", "jar"]},
        "mysql -u root -p runs; mkdir -pv out; docker run -p 80:80 image; wandb login --relogin",
        "Unexpected token: '<' at line 3",
        "obs://bucket/data/train.zip",
        "postgres://db:5432/runs",
        {"lowpass": 8000, "high_pass": "4kHz", "samples_per_pass": 4096, "first_pass": "beam-4"},
        ["train.py", "--low_pass", "8000", "--bandpass=3400"],
        Path("/data/secret/train"),
        {
            "splits": "VOCdevkit/VOC2012/ImageSets/Segmentation",
            "b": "data/CIFAR10/ResNet50/Run1/Fold2/Seed3/x",
        },
        {"enc_key": "encoder.layers", "dec_key": "decoder.layers.0.", "app_key": "vision"},
        {"pad_token": "@@PADDING@@", "unk_token": "@@UNKNOWN@@", "my_token": "__sep__", "token": "##ing"},
        {"labels": {"cookie": 3, "password": 7, "secret": 12}, "names": {"cookie": "biscuit"}},
        "step 5, ms/token: 12.3ms, time_per_token=0.5s, token: 中",
        {
            "pwd": "/data/x",
            "token": "data/tokens.txt",
            "private_key": "~/k.pem",
            "secret": "./imgs",
            "db_pwd": ".",
        },
        {"token": "char", "cookie": "n07613480", "password": 103, "pw": "conv1x1", "sk": "3x3"},
        "pass: 12/20, Pass: 1000 Fail: 3, https://example.org/?key=train&code=en",
        "The token to use as HTTP bearer authorization",
        {"commit": "7492827b421ffcbb2fad686769be727def551b9f", "wandb": "offline", "wandb_id": "3k9x2m1q"},
        {"alphabet": "0123456789abcdefghijklmnopqrstuvwxyzABCD", "loss": "SoftmaxCrossEntropyWithLogitsV2x"},
        "saved out/sk-resnet50-imagenet-baseline-long-schedule and RUN20240115BASELINEA",
    ],
    ids=str,
)
def test_what_is_no_secret_stays(value):
    assert redact(value) == value


def test_only_the_secret_part_is_hidden():
    assert (
        redact(f"https://a:{SECRET}@example.org/x?v=2&token={SECRET}&w=3")
        == "https://***@example.org/x?v=2&token=***&w=3"
    )
    assert redact({"password": 123456, "user": "alice"}) == {"password": "***", "user": "alice"}


def test_a_secret_that_was_named_elsewhere_is_hidden_in_plain_text():
    known = set(
        secrets_in(
            [{"db": {"password": "hunter22"}, "HOME": "/home/a"}, ["--token", SECRET, "--ak=abcdef12"]]
        )
    )
    assert known == {"hunter22", SECRET, "abcdef12"}
    assert redact(f"hunter22 and {SECRET} were refused", known) == "*** and *** were refused"


@pytest.mark.parametrize(
    "holder",
    [
        {"https_proxy": "http://alice:hunter%4022@proxy:8080"},
        ["train.py", "--db=mysql://root:hunter@22@db/a"],
        {"credentials": {"user": "alice-liddell", "nested": [{"pin": "hunter@22"}]}},
        {"OBS_LOGIN": '{"user": "alice-liddell", "password": "hunter@22"}'},
        {"headers": [["Authorization", "Bearer hunter@22"]]},
        {"api_keys": ["hunter@22"]},
        ["sshpass", "-p", "hunter@22", "scp"],
        ["mysql", "-uroot", "-phunter@22"],
        ["train.py", "--credentials", '{"user": "alice-liddell", "pin": "hunter@22"}'],
        ["train.py", '--credentials={"user": "alice-liddell", "pin": "hunter@22"}'],
        {"OBS_CREDENTIALS": '{"user": "alice-liddell", "pin": "hunter@22"}'},
        {"密码": "hunter@22"},
    ],
    ids=str,
)
def test_a_secret_inside_a_value_is_hidden_where_it_turns_up_alone(holder):
    message = "alice-liddell sent hunter@22, as hunter%4022"
    assert redact(message, set(secrets_in(holder))) == "alice-liddell sent ***, as ***"


def test_paths_in_variables_are_no_secrets(tmp_path):
    assert not set(secrets_in({"PATH": "/opt/token:/usr/local/bin", "JOB_PWD": str(tmp_path)}))


SCRIPT = """
AK, SK = "Q7XW2PL9VB4NM6KT1ABC", "Zq7xW2pL9vB4nM6kT1Zq7xW2pL9vB4nM6kT1abcd"
os.environ["OBS_SECRET_KEY"] = '{0}'
password: str = "{0}"  # The old password: {0}
parser.add_argument("--api_key", default="{0}", help="Your key")
login(key="{0}", token=os.getenv("HF_TOKEN", "{0}"))
os.system("upload --password={0} && git clone https://me:{0}@example.org/a")
credentials = {{"region": "north", "pin": "{0}"}}
"""
CODE = '''
def join(token: str, password=None, pad_token="[PAD]"):
    """token: the next word"""
    token = tokens[0] if token == "[CLS]" else tokenizer2.get("token", "")
    password = password1 or os.environ["PASSWORD"]
    credentials = {"pin": os.environ["PIN"]}
    secret = load("secret.txt")
    headers["Authorization"] = "Basic %s" % login
    auth, signature = "Basic " + login, vectorize(signature="()->(n)")
    if token == "lambda" and password:
        print(f"token: {token}", "password: %s" % password, f"https://{user}:{password}@example.org")
'''


def test_python_loses_its_secret_literals_and_nothing_else():
    keys = '"Q7XW2PL9VB4NM6KT1ABC", "Zq7xW2pL9vB4nM6kT1Zq7xW2pL9vB4nM6kT1abcd"'
    expected = SCRIPT.format("***").replace(keys, '"***", "***"').replace("me:***", "***")
    assert redact_file("train.py", SCRIPT.format(SECRET) + CODE) == expected + CODE


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.yaml", "sk: abc\ntoken: ${oc.env:T}\nlr: 1", 'sk: "***"\ntoken: ${oc.env:T}\nlr: 1'),
        ("a.yml", "creds:\n  host: a\n  pin: 'b'\nlr: 1", "creds:\n  host: a\n  pin: '***'\nlr: 1"),
        ("a.yaml", "password: two words  # Ours\r\nlr: 1", 'password: "***"  # Ours\r\nlr: 1'),
        (
            "a.yaml",
            "password: |\n  abc\ntoken: >-\n  def1\nlr: 1",
            'password: |\n  "***"\ntoken: >-\n  "***"\nlr: 1',
        ),
        ("a.yaml", "api_key:\n  abc\nlr: 1", 'api_key:\n  "***"\nlr: 1'),
        (
            "a.yaml",
            "password: &pw abc\nsk:\tabc\npwd: 'a''b'",
            'password: &pw "***"\nsk:\t"***"\npwd: \'***\'',
        ),
        ("a.yaml", "password: ${oc.env:PW,abc}", 'password: ${oc.env:PW,"***"}'),
        ("a.json", '{"password":\n  "abc"}', '{"password":\n  "***"}'),
        ("a.ini", "password\t= abc", "password\t= ***"),
        ("a.sh", 'PASSWORD=${PW:-abc} HF_TOKEN="${1:-abc}"', 'PASSWORD=${PW:-***} HF_TOKEN="${1:-***}"'),
        ("a.sh", "run --password \\\n  abc --sk $myKey", "run --password \\\n  *** --sk $myKey"),
        (
            "a.sh",
            "aws configure set aws_secret_access_key abc",
            "aws configure set aws_secret_access_key ***",
        ),
        ("a.json", '{"password": 123456, "lr": 1}', '{"password": "***", "lr": 1}'),
        ("a.ini", "[db]\npassword = two words\nuser = a", "[db]\npassword = ***\nuser = a"),
        ("a.sh", "export SK=abc AK=$1\nrun --token=${T}", "export SK=*** AK=$1\nrun --token=${T}"),
    ],
)
def test_a_settings_file_keeps_its_form(name, text, expected):
    assert redact_file(name, text) == expected
