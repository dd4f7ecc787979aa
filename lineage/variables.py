"""What the environment may adjust. Variables reach every entry point, and platforms let a job set them."""

from __future__ import annotations

import os
from dataclasses import dataclass

from lineage.errors import LineageError


@dataclass(frozen=True)
class Setting:
    variable: str
    default: int
    least: int = 1

    def read(self) -> int:
        text = os.environ.get(self.variable, "").strip()
        if not text:
            return self.default
        if not text.isdecimal() or len(text) > 30 or int(text) < self.least:
            raise LineageError(f"{self.variable} is {text!r}: set it to a whole number from {self.least} up")
        return int(text)


THREADS = Setting("LINEAGE_STORAGE_THREADS", 8)
RETRIES = Setting("LINEAGE_STORAGE_RETRIES", 5, least=0)
# ImageNet-21k has 1.3 TB in 14 million files.
ARCHIVE_BYTES = Setting("LINEAGE_ARCHIVE_MAX_BYTES", 4 << 40)
ARCHIVE_MEMBERS = Setting("LINEAGE_ARCHIVE_MAX_MEMBERS", 50_000_000)
TIMEOUT = Setting("LINEAGE_STORAGE_TIMEOUT", 20)
STOP_SECONDS = Setting("LINEAGE_UPLOAD_STOP_SECONDS", 20)
MIRROR_BYTES = Setting("LINEAGE_BUCKET_CACHE_MAX_BYTES", 2 << 30, least=0)
