"""The one scanner that keeps secrets, and data, out of what is recorded and exported.

A secret is recognised by its name (`names`, `text`), by its shape or place (`shapes`), by how source code
uses it (`source`), or by the file that holds it (`credential_files`). Once this process has remembered one
(`known`), `redact` hides it wherever it turns up.
"""

from lineage.redaction.credential_files import is_credential_file, remember_credentials
from lineage.redaction.hiding import HIDDEN, redact, redact_file, remember_secrets, secrets_in
from lineage.redaction.known import forget_secrets, known_secrets
from lineage.redaction.names import is_secret
from lineage.redaction.runs import redact_params, redact_run, secrets_of

__all__ = [
    "HIDDEN",
    "forget_secrets",
    "is_credential_file",
    "is_secret",
    "known_secrets",
    "redact",
    "redact_file",
    "redact_params",
    "redact_run",
    "remember_credentials",
    "remember_secrets",
    "secrets_in",
    "secrets_of",
]
