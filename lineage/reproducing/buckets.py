"""Keeping a second run from changing a bucket, which no sandbox on this machine covers."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from lineage.errors import LineageError
from lineage.reproducing import no_uploads
from lineage.reproducing.sandbox import is_within
from lineage.run import Run, Training
from lineage.storage.urls import identity, is_bucket_url

_URL = re.compile(r"""(?:s3|obs)://[a-z0-9{$%][^\s"',\\]*""")
_INPUT_NAME = re.compile(r"(?i)(data(set)?|pretrain(ed)?|ckpt|model|input|src)[_-]?(url|path|dir|root)\W*$")
_PROSE = re.compile(
    r"""(?i)(^|\s)#|^\s*r?(\"\"\"|''')|\bhelp *=|\b(e\.g\.|example:?|such as|like) +\S{0,20}$"""
)
_KEY_VARIABLE = re.compile(r"(AWS_|OBS_|S3_|HUAWEICLOUD_SDK_)?((SECRET_)?(ACCESS_)?KEY(_ID)?|AK|SK)")
KEY_FILES = ("~/.aws/credentials", "~/.obsutilconfig", "~/.s3cfg", "~/.config/rclone/rclone.conf", "~/.mc")


def check_buckets(run: Run, texts: Mapping[str, str]) -> bool:
    """Returns whether the run reads from a bucket. Raises if a text names one that is no known input."""
    training = run.training or Training()
    datasets = (training.dataset, *(each.dataset for each in run.evaluations))
    fetched = [source.url for dataset in datasets for source in dataset.sources]
    fetched += [*(each.url for each in run.inputs), training.parent.url if training.parent else None]
    sent = [run.folder, *(each.url for each in training.checkpoints), *(each.url for each in run.artifacts)]
    read = [identity(url) for url in fetched if url]
    written = [identity(url) for url in sent if url and is_bucket_url(url)]
    is_reading = bool(read)
    for name, text in texts.items():
        for found in _URL.finditer(text):
            url, before = identity(found[0]), text[text.rfind("\n", 0, found.start()) + 1 : found.start()]
            if _PROSE.search(before) or (name.endswith(".py") and not re.search("[\"']", before)):
                continue
            is_output = any(is_within(each, url) for each in written)
            is_input = any(is_within(each, url) or is_within(url, each) for each in read)
            if is_output or not (is_input or _INPUT_NAME.search(before)):
                role = "where its outputs are" if is_output else "which it may write to"
                raise LineageError(
                    f"{run.name} cannot be run again safely: {name} names {found[0]}, {role}, and that "
                    f"cannot be redirected. Replace it with --data {found[0]}=FOLDER"
                )
            is_reading = True
    return is_reading


def wrong_keys() -> dict[str, str]:
    """Returns variables with which every bucket refuses a client, be it written in Python or not."""
    names = [name for name in os.environ if "_" in name and _KEY_VARIABLE.fullmatch(name)]
    return dict.fromkeys([*names, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "withheld-by-lineage")


def install_upload_block(scratch: str) -> str:
    """Returns the folder that must lead PYTHONPATH."""
    folder = os.path.join(scratch, "startup")
    os.makedirs(folder, exist_ok=True)
    shutil.copyfile(no_uploads.__file__, os.path.join(folder, "sitecustomize.py"))
    return folder


def refused_upload(scratch: str) -> str | None:
    path = Path(scratch, "startup", no_uploads.REFUSAL_NAME)
    return (path.read_text(errors="replace") or "a server") if path.exists() else None
