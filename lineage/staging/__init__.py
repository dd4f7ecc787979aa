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
    from lineage.process.ranks import Rank, current_rank
    from lineage.provenance.origins import origin_of
    from lineage.staging.callbacks import UploadEachEpoch as UploadEachEpoch
    from lineage.staging.job import Job, stage_job
    from lineage.staging.run_names import from_rank_zero, run_name
    from lineage.staging.uploads import ResultUploader
    from lineage.storage.copying import copy_file, copy_folder

# The callback is public too, but listing it would make `import *` load MindSpore.
__all__ = [
    "Job",
    "Rank",
    "ResultUploader",
    "copy_file",
    "copy_folder",
    "current_rank",
    "from_rank_zero",
    "origin_of",
    "run_name",
    "stage_job",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "Job": "lineage.staging.job",
        "Rank": "lineage.process.ranks",
        "ResultUploader": "lineage.staging.uploads",
        "UploadEachEpoch": "lineage.staging.callbacks",
        "copy_file": "lineage.storage.copying",
        "copy_folder": "lineage.storage.copying",
        "current_rank": "lineage.process.ranks",
        "from_rank_zero": "lineage.staging.run_names",
        "origin_of": "lineage.provenance.origins",
        "run_name": "lineage.staging.run_names",
        "stage_job": "lineage.staging.job",
    },
)
