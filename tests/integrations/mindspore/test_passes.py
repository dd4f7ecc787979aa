"""Which passes over datasets make the epochs of a loop."""

import pytest

from tests.integrations.mindspore.tiny import data, np, source

from lineage.integrations.mindspore.describe.arrays import batch_rows  # isort: skip
from lineage.integrations.mindspore.describe.rows import rounds_in  # isort: skip
from lineage.integrations.mindspore.hooks.passes import Feeding, Pass  # isort: skip

pytestmark = pytest.mark.mindspore


class Iterator:
    pass


def epochs_after(dataset, events):
    """`b` fetches a batch, `s` is a step, `e` is the pass running out, and `x` leaves it."""
    feeding, fetched, epochs = Feeding(), [], 0
    found = Pass(iterator := Iterator(), dataset)
    for event in events.replace(" ", ""):
        if event == "b":
            epochs += feeding.finished_epochs()
            found.batches, fetched = found.batches + 1, [found]
        elif event == "s":
            feeding.take(fetched, 1)
            fetched = []
        else:
            found.has_ended, iterator = event == "e", Iterator()
            epochs += feeding.finished_epochs(found if found.has_ended else None)
            found, fetched = Pass(iterator, dataset), []
    return epochs + feeding.finished_epochs()


@pytest.mark.parametrize(
    ("repeats", "events", "epochs"),
    [
        (1, "bs bs bs e", 1),
        (1, "bs bs bs e bs bs bs e", 2),
        (1, "bs bs bs x bs bs bs x", 2),
        (1, "bs bs x", 0),
        (1, "b x bs bs bs e", 1),
        (1, "bs bs bs e b b b e", 1),
        (1, "bs bs b x", 1),
        (1, "b bs bs e", 1),
        (1, "b bs b e b bs b e", 2),
        (2, "bs bs bs bs", 1),
        (2, "bs bs bs bs bs bs e", 2),
    ],
)
def test_an_epoch_is_a_whole_pass_in_which_the_optimizer_stepped(repeats, events, epochs):
    assert epochs_after(data().repeat(repeats), events) == epochs


@pytest.mark.parametrize(
    ("make", "rounds"),
    [
        (data, 1),
        (lambda: source().repeat(2).batch(4).repeat(3), 6),
        (lambda: data().repeat(), -1),
        (lambda: data().repeat(2) + data().repeat(1), 3),
        (lambda: data() + data(), 1),
        (lambda: data().repeat(2) + data(8), 1),
    ],
)
def test_a_pipeline_goes_through_its_data_as_often_as_its_repeats_say(make, rounds):
    assert rounds_in(make()) == rounds


@pytest.mark.parametrize(
    ("shapes", "rows"),
    [([(4, 3), (4,)], 4), ([(4, 3), (4, 1)], 4), ([(35, 4), (35, 4)], None), ([(35, 4, 8), (35, 4)], None)],
)
def test_a_batch_that_may_be_time_major_has_no_size(shapes, rows):
    assert batch_rows([np.zeros(each) for each in shapes]) == rows
