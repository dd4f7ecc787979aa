"""One module or package for each library that we record without edits.

An integration is a module with `install(hook: Hook) -> None`. That is called once the script has imported the
library, and patches it through the hook, which can undo it. It reports to `lineage.recording.active`.
"""

INTEGRATIONS = {
    # Our module, and the module that it waits for.
    "hyperparameters.arguments:in_argparse": "argparse",
    "hyperparameters.arguments:in_click": "click",
    "hyperparameters.arguments:in_fire": "fire",
    "hyperparameters.arguments:in_hydra": "hydra",
    "mindspore.hooks.install": "mindspore",
    "native_files.formats:in_h5py": "h5py",
    "native_files.formats:in_lmdb": "lmdb",
    "native_files.formats:in_opencv": "cv2",
    "native_files.formats:in_safetensors": "safetensors",
    "native_files.mindspore": "mindspore",
    "native_files.pyarrow": "pyarrow",
    "native_files.pyarrow:in_csv": "pyarrow.csv",
    "native_files.pyarrow:in_dataset": "pyarrow.dataset",
    "native_files.pyarrow:in_feather": "pyarrow.feather",
    "native_files.pyarrow:in_json": "pyarrow.json",
    "native_files.pyarrow:in_orc": "pyarrow.orc",
    "native_files.pyarrow:in_parquet": "pyarrow.parquet",
    "optuna": "optuna",
    "saving": "mindspore",
    "torch_style.hooks:in_mindnlp": "mindnlp.core",
    "torch_style.hooks:in_mindtorch": "mindtorch",
    "transformers.hooks:in_mindnlp": "mindnlp",
    "transformers.hooks:in_mindnlp_engine": "mindnlp.engine.trainer.base",
    "transformers.hooks:in_mindone": "mindone.transformers.trainer",
    "transformers.mindformers": "mindformers.pynative.trainer.trainer",
}
