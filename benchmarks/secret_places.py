"""Places where a training job holds a secret, which `§` stands for. They are made up, and model-labelled."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

ACCESS_KEY, SECRET_KEY, PASSWORD, MAIL_CODE = "A20", "m40", "Pw7 m7", "a16"


@dataclass
class Place:
    form: str
    files: Mapping[str, str] = field(default_factory=dict)
    command: str = ""
    params: Mapping[str, Any] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    console: str = ""

    def __str__(self) -> str:
        return repr([each for each in vars(self).values() if each])


def _source(form: str, text: str, **others: Any) -> Place:
    return Place(form, {"train.py": text}, **others)


TUNING = [
    _source(ACCESS_KEY, 'ACCESS = "§"', params={"ACCESS": "§"}),
    _source(SECRET_KEY, 'SIGNER = "§"', params={"SIGNER": "§"}),
    _source(SECRET_KEY, 'mox.file.set_auth(ak=ak, sk="§", server=server)'),
    _source(MAIL_CODE, 'auth_code = "§"', params={"auth_code": "§"}),
    _source(MAIL_CODE, 'server.login("me@example.org", "§")'),
    _source(MAIL_CODE, 'CODE = "§"\nsmtp.login(SENDER, CODE)', params={"CODE": "§"}),
    _source("SEC h64", 'ROBOT = "§"', params={"ROBOT": "§"}),
    _source("h64", 'url = "https://oapi.dingtalk.com/robot/send?access_token=§"'),
    _source(PASSWORD, 'db = pymysql.connect("10.0.0.2", "root", "§", "results")'),
    _source(PASSWORD, 'ftp = ftplib.FTP(\n    "files.example.org",  # Ours\n    "me",\n    "§",\n)'),
    _source(PASSWORD, 'ssh.connect("gate", 22, "me", "§")'),
    _source(PASSWORD, 'get(url, auth=HTTPBasicAuth("me", "§"))'),
    _source(PASSWORD, 'def notify(user, password, text): ...\nnotify("me", "§", "done")'),
    _source(PASSWORD, 'P = "§"\nconnect(host=H, password=P)', params={"P": "§"}, console="using §"),
    _source("hf_ m34", 'login("§")'),
    _source("h40", 'wandb.login(key="§")'),
    _source("m21", 'swanlab.login(api_key="§")'),
    _source("h40", 'os.environ["WANDB_API_KEY"] = "§"'),
    _source("sk- m48", 'client = OpenAI("§")'),
    _source("96", 'parser.add_argument("-p", "--password")', command="-p §"),
    _source(PASSWORD, '@click.option("--password", "-w")', command="-w§"),
    Place(PASSWORD, command="-p §", params={"password": "§"}),
    Place("h40", command="--wandb §", params={"wandb": "§"}),
    Place("h40", command="logger.api_key=§"),
    Place(PASSWORD, command="--db mysql://root:§@db/runs", console="OperationalError: § was refused"),
    Place(PASSWORD, {"secrets.yaml": "mail:\n  user: me\n  password: §\n"}, console="logging in with §"),
    Place(PASSWORD, {"secrets.yaml": "database: §\nmysql: §\n"}, console="{'mysql': '§'}"),
    Place(PASSWORD, {".env": "export DB_PASS=§\nMODEL=resnet50\n"}, console="connecting, §"),
    Place("h40", {"token": "§\n"}, params={"hub": "§"}),
    Place("h32", {"kaggle.json": '{"username":"me","key":"§"}'}, console="§"),
    Place(PASSWORD, {".netrc": "machine a login me password §\n"}, console="('me', '§')"),
    Place(PASSWORD, {"config.yaml": "obs:\n  sk: §\n"}, console="signing with §"),
    Place(SECRET_KEY, {"run.sh": "./obsutil config -i=$AK -k=§ -e=obs.example.org\n"}),
    Place(PASSWORD, {"run.sh": "sshpass -p '§' scp net.ckpt gate:\n"}),
    Place("ghp_ m36", console="fatal: unable to access 'https://§@github.com/a/b.git/'"),
    Place(PASSWORD, variables={"https_proxy": "http://me:§@proxy:8080"}, console="407 for §"),
]

# These were written once the rules stood. docs/reference/secrets.md gives their first tally.
HELD_OUT = [
    _source(
        PASSWORD, 'DB = dict(host="db", user="root", passwd="§", db="runs")', params={"DB": {"passwd": "§"}}
    ),
    _source(PASSWORD, 'engine = create_engine("mysql+pymysql://root:§@10.0.0.2:3306/runs?charset=utf8")'),
    _source(PASSWORD, 'study = optuna.create_study(storage="postgresql://optuna:§@db/studies")'),
    _source(PASSWORD, 'conn = psycopg2.connect("dbname=runs user=me password=§ host=db")'),
    _source(PASSWORD, 'cache = redis.StrictRedis("cache", 6379, 0, "§")'),
    _source(PASSWORD, 'transport.connect(username="me", password="§")', console="Auth failed: §"),
    _source(PASSWORD, 'os.system("echo § | sudo -S npu-smi info")'),
    _source(PASSWORD, 'archive.extractall("data", pwd=b"§")'),
    _source(
        PASSWORD, 'class Config:\n    mail_pass = "§"  # 邮箱口令', params={"Config": {"mail_pass": "§"}}
    ),
    _source(MAIL_CODE, 'mail = yagmail.SMTP("me@example.org", "§", "smtp.example.org")'),
    _source(MAIL_CODE, 'my_sender, my_pass = "me@example.org", "§"'),
    _source(MAIL_CODE, 'mail_license = "§"  # 授权码\nstp.login(mail_sender, mail_license)'),
    _source(MAIL_CODE, 'server = zmail.server("me@example.org", "§")'),
    _source(SECRET_KEY, 'session = Session(access_key=AK, secret_key="§", project_id=P, region_name=R)'),
    _source(SECRET_KEY, 'KEYS = {"north": ["me", "§"]}', params={"KEYS": {"north": ["me", "§"]}}),
    _source("m30", 'bucket = oss2.Bucket(oss2.Auth(ID, "§"), endpoint, "data")'),
    _source("m25", 'experiment = comet_ml.Experiment("§", project_name="ocr")'),
    _source("eyJ m90", 'run = neptune.init_run(project="me/ocr", api_token="§==")'),
    _source("h40", 'snapshot_download("me/net", use_auth_token="§")'),
    _source("h40", '# my token: §\nupload_model("me/net")'),
    _source("h32", 'requests.get("http://www.pushplus.plus/send", params={"token": "§", "title": "done"})'),
    _source("h12", 'requests.post("https://www.autodl.com/api/v1/send", headers={"Authorization": "§"})'),
    _source("h36", 'HOOK = "https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=§"'),
    _source("m22", 'requests.get("https://api.day.app/§/training-done")'),
    _source("m16", 'ms.save_checkpoint(net, "a.ckpt", enc_key=b"§", enc_mode="AES-GCM")'),
    _source("sk- h32", 'dashscope.api_key = "§"'),
    _source(PASSWORD, 'parser.add_argument("-P", "--db-pass", dest="login")', command="-P §"),
    Place("h40", command="--gitee_access_token=§", console="Namespace(gitee_access_token='§')"),
    Place(PASSWORD, command="--options smtp.password § lr 0.1"),
    Place(PASSWORD, {"config.ini": "[mail]\nsender = me\npasswd = §\n"}, console="535 failed for §"),
    Place("m24", {"config.json": '{"baidu": {"appId": "1", "apiKey": "§"}}'}, params={"key": "§"}),
    Place(PASSWORD, {"config.toml": '[minio]\nroot_password = "§"\n'}),
    Place(PASSWORD, {"run.sh": "export MYSQL_PWD=§\nmysql -h db < results.sql\n"}),
    Place(PASSWORD, {"run.sh": "wget --user me --password § https://example.org/data.zip\n"}),
    Place("h40", {"run.sh": "openi login --token §\n"}),
    Place("hf_ m34", {"run.sh": "huggingface-cli download me/net --token §\n"}),
    Place(
        SECRET_KEY, {"credentials.csv": "User Name,Access Key Id,Secret Access Key\nme,A,§\n"}, console="§"
    ),
    Place(PASSWORD, {"db_secrets.json": '{\n  "host": "db",\n  "pin": "§"\n}'}, console="tried §."),
    Place(PASSWORD, variables={"MLFLOW_TRACKING_PASSWORD": "§"}, console="environ({'A': '§'})"),
    Place("m48", console="> X-Auth-Token: §\n< HTTP/1.1 401"),
]
