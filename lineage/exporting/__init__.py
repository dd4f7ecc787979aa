"""Handing runs to other tools.

    export_tensorboard("runs", "logs")
    export_mlflow("runs", "http://127.0.0.1:5000")
    print(model_card("runs/best"))

Wherever runs are due, a bucket URL will do.
"""

from lineage.exporting.card import model_card
from lineage.exporting.contents import Exported
from lineage.exporting.mlflow_sync import export_mlflow
from lineage.exporting.tensorboard import export_tensorboard

__all__ = ["Exported", "export_mlflow", "export_tensorboard", "model_card"]
