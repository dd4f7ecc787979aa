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
    from lineage.process.ranks import Rank as Rank
    from lineage.process.ranks import current_rank as current_rank
    from lineage.provenance.origins import origin_of as origin_of
    from lineage.staging.callbacks import UploadEachEpoch as UploadEachEpoch
    from lineage.staging.job import Job as Job
    from lineage.staging.job import stage_job as stage_job
    from lineage.staging.run_names import from_rank_zero as from_rank_zero
    from lineage.staging.run_names import run_name as run_name
    from lineage.staging.uploads import ResultUploader as ResultUploader
    from lineage.storage.copying import copy_file as copy_file
    from lineage.storage.copying import copy_folder as copy_folder

__getattr__, __dir__ = lazy_exports(__name__)
