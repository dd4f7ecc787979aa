"""Handing runs to other tools.

    export_tensorboard("runs", "logs")
    export_mlflow("runs", "http://127.0.0.1:5000")
    print(model_card("runs/best"))
    events = openlineage_events("runs")
    bom = cyclonedx_bom("model.ckpt", "runs")

Wherever runs are due, a bucket URL will do.
"""

from lineage.exporting.card import model_card
from lineage.exporting.contents import Exported
from lineage.exporting.cyclonedx import cyclonedx_bom
from lineage.exporting.mlflow_sync import export_mlflow
from lineage.exporting.openlineage import openlineage_events
from lineage.exporting.tensorboard import export_tensorboard

__all__ = [
    "Exported",
    "cyclonedx_bom",
    "export_mlflow",
    "export_tensorboard",
    "model_card",
    "openlineage_events",
]
