"""The facts that `lineage diff` goes by, for page/differences.js. Their values are in the columns."""

from __future__ import annotations

from collections.abc import Sequence

from lineage.query.comparing.facts import facts_of
from lineage.query.steps import Step
from lineage.run import Run
from lineage.values import as_text
from lineage.viewing.report.codebook import Codebook, Pool


def pack_facts(runs: Sequence[Run], pool: Pool, book: Codebook) -> list[int]:
    # Only their equality matters, so the page gets numbers.
    signatures, essences = Pool(), Codebook()

    def step_number(step: Step) -> int:
        signature = signatures.number(as_text([step.kind, sorted(step.params.items())]))
        params = book.entries(step.params)
        return pool.number({"kind": step.kind, "label": step.label, "signature": signature, "params": params})

    return [
        pool.number(
            {
                "complete": pool.number(sorted(facts.complete)),
                "essences": pool.number(essences.entries(facts.essences)),
                "pipelines": {name: list(map(step_number, steps)) for name, steps in facts.pipelines.items()},
            }
        )
        for facts in map(facts_of, runs)
    ]
