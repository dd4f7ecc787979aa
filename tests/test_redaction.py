from pathlib import Path

import pytest

from lineage.redaction import redact, secrets_in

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
        "KeyError: 'head.weight'",
        "Unexpected token: '<' at line 3",
        "obs://bucket/data/train.zip",
        Path("/data/secret/train"),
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
