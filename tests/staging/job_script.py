"""A user's data-parallel script. Each worker plays a node: it has a scratch folder of its own."""

import json

import mindspore
import numpy
from mindspore import communication, dataset, nn
from mindspore.train import CheckpointConfig, Model, ModelCheckpoint

from lineage import TrainLineage
from lineage.staging import ResultUploader, UploadEachEpoch, current_rank, run_name, stage_job


class Rows:
    def __init__(self, folder):
        self.dataset_dir = str(folder)
        self.rows = numpy.loadtxt(folder / "rows.csv", delimiter=",", dtype=numpy.float32)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index, :2], self.rows[index, 2:]


if __name__ == "__main__":
    mindspore.set_context(mode=mindspore.GRAPH_MODE)
    communication.init()
    mindspore.set_auto_parallel_context(parallel_mode="data_parallel", gradients_mean=True)
    mindspore.set_seed(1)
    place = current_rank()
    job = stage_job(scratch=f"node-{place.rank}")
    with ResultUploader(job.output, job.output_url) as uploader:
        run = job.output / run_name()
        shard = {"num_shards": place.world_size, "shard_id": place.rank}
        rows = dataset.GeneratorDataset(Rows(job.data), ["x", "y"], **shard).batch(4)
        network = nn.Dense(2, 1)
        model = Model(network, nn.MSELoss(), nn.SGD(network.trainable_params(), 0.01))
        config = CheckpointConfig(save_checkpoint_steps=2)
        checkpoints = ModelCheckpoint("net", str(run / f"ckpt_{place.rank}"), config)
        model.train(2, rows, callbacks=[checkpoints, TrainLineage(run), UploadEachEpoch(uploader)])
        (run / f"node_{place.rank}.json").write_text(json.dumps(str(job.data)))
