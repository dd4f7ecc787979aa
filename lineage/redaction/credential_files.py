"""Files that hold credentials: they are never kept, and what they hold is hidden everywhere else."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator

from lineage.redaction.hiding import secrets_in, secrets_in_file
from lineage.redaction.known import remember, spellings
from lineage.redaction.names import names_an_address

_DOTENV = re.compile(r"^\.env(rc)?($|\.)|\.env$")
_FILE_NAME = re.compile(
    r"\.(pem|key|p12|pfx)$|^(id_[a-z]*sa|id_ed25519|\.?netrc|\.s3cfg|\.obsutilconfig|\.boto|\.pgpass|\.my\.cnf)$"
    r"|(^|[\W_])(credentials?|creds|secrets?|passwords?|ak_?sk|service.?account|(api|access).?keys?)($|[\W_])"
    r"|^((kaggle|auth|token|keys?|rclone)\.(json|ya?ml|toml|ini|cfg|conf))$"
    r"|^((hf|hub|api|access|auth|wandb|git\w*|openi|my)[_.-]?(token|key)|token)(\.txt)?$"
)
_FOLDERS = frozenset({".aws", ".azure", ".docker", ".gnupg", ".kube", ".ssh", "gcloud", "secrets"})
_MAX_BYTES = 16 << 10  # A larger one is a dataset or a program that only has such a name.
_MAX_BARE_LINES = 4
_PAIR = re.compile(
    r"""(?m)([\w.-]+)["']?[ \t]*[:=][ \t]*(?:"([^"\n]*)"|'([^'\n]*)'"""
    r"""|([^\s{\[#][^\r\n]*?)(?=[ \t]+#|[ \t\r]*$|,\s*["']))"""
)
_LIST_ITEM = re.compile(r"""(?m)^[ \t]*- +["']?([^\s'":]+)["']?[ \t\r]*$""")
_NETRC_PASSWORD = re.compile(r"\bpassword[ \t]+([^\s:=]\S*)")
# Numbers, paths, URLs, mail addresses and host names.
_ORDINARY = re.compile(
    r"[-+]?[0-9]*\.[0-9.e-]+,?|[~.]*/.*|\w+://.*|[\w.-]+@[\w-]+\.[\w.-]+|[a-z0-9-]+(\.[a-z0-9-]+){2,}"
)
_RANDOM = re.compile(r"(?=(?:.*[0-9][A-Za-z]){2})[A-Za-z0-9+=]{12,}")


def is_credential_file(path: str) -> bool:
    """Tell by its name or its folder whether a file may hold credentials."""
    folder, name = os.path.split(path)
    is_named = _DOTENV.search(name.lower()) or _FILE_NAME.search(name.lower())
    return bool(is_named) or os.path.basename(folder) in _FOLDERS


def remember_credentials(path: str) -> None:
    """Have `redact` hide the secrets of a credential file from now on. Any other file is left unread."""
    # Reading a pipe would take its content from the script.
    if is_credential_file(path) and os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            content = file.read(_MAX_BYTES + 1)
            if len(content) <= _MAX_BYTES and b"\0" not in content:
                text = content.decode("utf-8-sig", "replace")
                remember(_secrets_in_credential_file(os.path.basename(path).lower(), text))


def _secrets_in_credential_file(name: str, text: str) -> Iterator[str]:
    yield from secrets_in_file(name, text) or ()
    values = (_NETRC_PASSWORD if "netrc" in name else _LIST_ITEM).findall(text)
    pairs = _PAIR.findall(text)
    for key, double_quoted, single_quoted, bare in pairs:
        value = double_quoted or single_quoted or ("" if name.endswith(".py") else bare)
        yield from secrets_in({key: value})
        # A `.env` also holds the model's name and the batch size, and a module has code besides.
        is_mixed = _DOTENV.search(name) or (name.endswith(".py") and not key.isupper())
        if not names_an_address(key) and (not is_mixed or _RANDOM.fullmatch(value)):
            values.append(value)
    if not pairs and len(words := text.split()) <= _MAX_BARE_LINES and not name.endswith(".py"):
        values += words
    yield from (each for value in values if not _ORDINARY.fullmatch(value) for each in spellings(value))
