"""MLflow's side of the query benchmark. It runs in MLflow's environment, which has no mindlineage."""

from __future__ import annotations

import json
import sqlite3
import sys
import uuid

import mlflow
from mlflow.entities import Metric, Param

RUNS = 10_000
_SETTINGS = (
    *("network", "optimizer", "loss_function", "learning_rate", "epoch", "batch_size", "device_num"),
    *("train_dataset_path", "train_dataset_size", "model_path", "model_size"),
)


def logged(run: dict) -> tuple[dict, dict]:
    """The parameters and metrics. Ours also hold, and read, the pipeline, code and checkpoints."""
    params = {
        name: str(value) for name, value in {**{key: run[key] for key in _SETTINGS}, **run["user"]}.items()
    }
    return params, {"loss": float(run["loss"]), **run["metrics"]}


def fill(database: str, manifest: str) -> None:
    """The client would take minutes, so it writes one run, and the rest are edited copies of its rows."""
    with open(manifest, "rb") as file:
        first, *others = json.load(file)["runs"]
    client = mlflow.MlflowClient()
    model = client.create_run(client.create_experiment("runs", artifact_location=f"{database}.d")).info.run_id
    params, metrics = logged(first)
    client.log_batch(
        model,
        params=[Param(*each) for each in params.items()],
        metrics=[Metric(name, value, 0, 0) for name, value in metrics.items()],
    )
    client.set_terminated(model)
    connection = sqlite3.connect(database)
    connection.row_factory = sqlite3.Row
    rows = {
        table: [dict(row) for row in connection.execute(f"SELECT * FROM {table}")]
        for table in ("runs", "params", "metrics", "latest_metrics", "tags")
    }
    with connection:
        for run in others:
            run_id, (params, metrics) = uuid.uuid4().hex, logged(run)
            values = {**params, **metrics}
            for table, models in rows.items():
                for row in models:
                    copy = {**row, "run_uuid": run_id}
                    if row.get("key") in values:
                        copy["value"] = values[row["key"]]
                    connection.execute(
                        f"INSERT INTO {table} VALUES ({','.join('?' * len(copy))})", [*copy.values()]
                    )
    connection.close()


def search(database: str) -> None:
    assert len(mlflow.search_runs(experiment_names=["runs"])) == RUNS, f"{database} lacks runs"


if __name__ == "__main__":
    action, *arguments = sys.argv[1:]
    mlflow.set_tracking_uri(f"sqlite:///{arguments[0]}")
    {"fill": fill, "search": search}[action](*arguments)
