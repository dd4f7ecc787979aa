"""Steps beside trainings: the chain of files, the sources of lines, and rankings that steps do not spoil."""

import pytest

from lineage.run import Artifact, Checkpoint, Evaluation, Run, Status
from lineage.summary.run_file import RunFile
from tests.query.making import by_case, write

pytestmark = pytest.mark.system

# For each line, the row or node at its start and the node at its end, found by where they are drawn.
LINES = """graph => [...graph.querySelectorAll(".edge")].map(edge => {
    const origin = graph.getBoundingClientRect();
    const at = (length, side) => {
        const {x, y} = edge.getPointAtLength(length);
        return [...graph.querySelectorAll(".saved, .node")].findLast(node => {
            const box = node.getBoundingClientRect();
            const isLevel = Math.abs(box.top + box.height / 2 - origin.top - y) < 1;
            return isLevel && Math.abs(box[side] - origin.left - x) < 7;
        }).querySelector(".title").textContent;
    };
    return [at(0, "right"), at(edge.getTotalLength(), "left")];
})"""


@pytest.fixture(scope="module")
def pipeline(lineage_runs):
    folder, manifest = lineage_runs(scenario="pipeline")
    return folder, by_case(manifest)


def sources_of_lines(detail):
    detail.locator(".lineage .edge").first.wait_for(state="attached")
    return {end: start for start, end in detail.locator(".lineage").evaluate(LINES)}


def test_the_chain_shows_every_step_and_file_from_the_raw_data_on(open_report, pipeline):
    folder, cases = pipeline
    chain = open_report(folder).open(cases["renamed-input"]["run"]).locator(".chain")
    rows = chain.locator("li > :first-child").all_text_contents()
    ends = chain.locator(".edge").evaluate_all("all => all.map(edge => [edge.dataset.from, edge.dataset.to])")
    checkpoint = cases["export"]["inputs"][0]["path"].rpartition("/")[2]
    path = ["survey.csv", "train_1", "clean.csv", "train_2", "train.npy", "train_3", "records", "train_4"]
    path += [checkpoint, "train_5", "model.mindir", "train_6", "model.ms", "train_7", "predictions.csv"]
    of_test_data = {("train_2", "test.npy"), ("test.npy", "train_4"), ("test.npy", "train_7")}
    assert {(rows[int(a)], rows[int(b)]) for a, b in ends} == {*zip(path, path[1:]), *of_test_data}
    assert "python split.py --test 0.2" in chain.inner_text()
    assert chain.locator("li:has(.badge) .link").all_text_contents() == [cases["not-python"]["run"]]


def test_a_step_names_who_wrote_its_inputs_and_who_read_its_outputs(open_report, pipeline):
    graph = open_report(pipeline[0]).open("train_2").locator(".lineage")
    assert "written by train_1" in graph.locator("[data-kind=input]").inner_text()
    assert "read by train_4, train_7, train_8" in graph.locator(".node", has_text="test.npy").inner_text()


def test_a_line_starts_only_at_the_checkpoint_that_is_its_source(open_report, tmp_path):
    saved = [Checkpoint(f"/out/{n}.ckpt", 9, f"sha256:{n}", n, n, (f"w{n}", f"b{n}")) for n in range(1, 71)]
    artifacts = (
        Artifact("/out/early.mindir", digest="sha256:e", weights=saved[1].weights),
        Artifact("/out/unsaved.mindir", digest="sha256:u", weights=("x", "y")),
        Artifact("/out/log.csv", digest="sha256:l"),
    )
    training = {"checkpoints": tuple(saved), "final_weights": ("wf", "bf"), "initial_weights": ("w0", "b0")}
    write(tmp_path / "base", training=training, artifacts=artifacts, id="b", started=1)
    write(tmp_path / "of-old", training={"parent": saved[4]})
    write(tmp_path / "of-final", training={"initial_weights": ("wf", "bf")})
    sources = sources_of_lines(open_report(tmp_path).open("base"))
    del sources["2.ckpt"]  # The line to the box of checkpoints.
    assert sources == {
        "early.mindir": "2.ckpt",
        "of-old": "5.ckpt",
        **dict.fromkeys(("unsaved.mindir", "log.csv", "of-final"), "base"),
    }


def test_a_step_with_a_metric_is_in_no_ranking_average_or_plot(open_report, tmp_path):
    for name, rate, accuracy in (("a", 0.1, 0.5), ("b", 0.2, 0.7)):
        write(
            tmp_path / name,
            metrics={"accuracy": accuracy},
            training={"learning_rate": rate, "network": "Net"},
        )
    for seed in range(3):
        scores = (Evaluation({"accuracy": 0.99, "rows_kept": 5}),)
        step = Run(f"s{seed}", Status.COMPLETED, 1, 2, evaluations=scores, user={"seed": seed}, is_step=True)
        RunFile(tmp_path / f"step{seed}").write(step)
    reader = open_report(tmp_path)
    assert reader.texts("#scores :is(strong, .link, .figure > .note)") == ["0.7", "b", "0.6", "of 2 runs"]
    assert reader.names() == ["b", "a", "step0", "step1", "step2"]
    assert reader.texts("#metric option") == ["accuracy", "max.accuracy"]
    assert reader.texts(".tick") == ["0.1", "0.2", "0.5", "0.7"]
    assert (reader.page.is_hidden("#seeds"), "Net" in reader.texts("#constants dd")) == (True, True)
    reader.page.locator("#labels").get_by_role("button", name="step").click()
    assert reader.texts("#count, #scores .figure") == [
        "–no run in the filter has a finite value",
        "3 of 5 runs",
    ]


def test_a_folder_of_steps_alone_gets_its_report(open_report, lineage_runs):
    reader = open_report(lineage_runs(3, scenario="pipeline")[0])
    assert reader.names() == ["train_1", "train_2", "train_3"]
    assert reader.open("train_3").locator(".chain .link").count() == 3


def test_a_steps_row_shows_its_command_which_a_search_finds(open_report, pipeline):
    reader = open_report(pipeline[0])
    reader.search("deduplicate")
    assert [row[2:] for row in reader.rows("#table")] == [["python deduplicate.py data/clean.csv"]]
