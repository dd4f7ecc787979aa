"""Recording a script that nobody edited, behind `lineage run` and `lineage.autolog()`.

Every process that imports MindSpore under `lineage run` loads these modules, data workers too. So they
import `capture` and `recording` inside their functions, when there is something to record.
"""
