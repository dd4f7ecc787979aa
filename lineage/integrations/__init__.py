"""One module or package for each library that we record without edits.

An integration is a module with `install(hook: Hook) -> None`. That is called once the script has imported the
library, and patches it through the hook, which can undo it. It reports to `lineage.recording.active`.
"""

INTEGRATIONS = {
    # Our module, and the module that it waits for.
    "hyperparameters.argparse": "argparse",
    "mindspore.hooks.install": "mindspore",
}
