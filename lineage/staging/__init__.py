"""Data in from a bucket, and results out.

    job = stage_job()
    with ResultUploader(job.output, job.output_url) as uploader:
        run = TrainLineage(job.output / run_name())
        model.train(10, load(job.data), callbacks=[run, UploadEachEpoch(uploader)])

The same script runs on a workstation, on ModelArts and on OpenI.
"""

from typing import TYPE_CHECKING

from lineage.lazy import lazy_exports

if TYPE_CHECKING:
    from lineage.capture.naming import run_name
    from lineage.capture.upload import UploadEachEpoch as UploadEachEpoch
    from lineage.staging.copying import copy_file, copy_folder
    from lineage.staging.job import Job, stage_job
    from lineage.staging.origins import origin_of
    from lineage.staging.ranks import Rank, current_rank
    from lineage.staging.results import ResultUploader

# The callback is public too, but listing it would make `import *` load MindSpore.
__all__ = [
    "Job",
    "Rank",
    "ResultUploader",
    "copy_file",
    "copy_folder",
    "current_rank",
    "origin_of",
    "run_name",
    "stage_job",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "Job": "lineage.staging.job",
        "Rank": "lineage.staging.ranks",
        "ResultUploader": "lineage.staging.results",
        "UploadEachEpoch": "lineage.capture.upload",
        "copy_file": "lineage.staging.copying",
        "copy_folder": "lineage.staging.copying",
        "current_rank": "lineage.staging.ranks",
        "origin_of": "lineage.staging.origins",
        "run_name": "lineage.capture.naming",
        "stage_job": "lineage.staging.job",
    },
)
