"""What the source of a step tells: where its loss is, its loss scale, and whether it always updates."""

import pytest

from tests.integrations.mindspore import tiny
from tests.integrations.mindspore.tiny import ms, nn

from lineage.integrations.mindspore.describe.source import UNKNOWN, Reach  # isort: skip
from lineage.integrations.mindspore.describe.losses import FORMULA, makers_of_loss, places_of_losses  # isort: skip

pytestmark = pytest.mark.mindspore


@pytest.fixture
def define(tmp_path):
    """Makes a function of these lines in a file of its own, beside the objects of a training."""
    net, scaler = tiny.Tiny(), ms.amp.StaticLossScaler(512)
    optimizer, forward = tiny.momentum(net), nn.WithLossCell(net, tiny.cross_entropy())
    names = {"ms": ms, "ops": ms.ops, "ON": True, "OFF": False, "loss_scale": 64.0, "pixels": 1024}
    names.update(optimizer=optimizer, forward=forward, scaler=scaler)

    def function(lines, name="step"):
        path = tmp_path / f"{name}.py"
        path.write_text(f"def {name}(x, y):\n" + "".join(f"    {each}\n" for each in lines.split("; ")))
        exec(compile(path.read_text(), str(path), "exec"), names)
        return names[name]

    names["gradient"] = ms.value_and_grad(forward, None, optimizer.parameters)
    scaled = function("return scaler.scale(forward(x, y))", "scaled")
    names["scaled_gradient"] = ms.value_and_grad(scaled, None, optimizer.parameters)
    return function


@pytest.mark.parametrize(
    ("lines", "places"),
    [
        ("return value", [()]),
        ("return x, ops.depend(value, optimizer(grads))", [(1,)]),
        ("if ON: return x, value; return value", [(1,)]),
        ("if OFF: return x, value; return value", [()]),
        ("if x: return x, value; return value", []),
        ("if x: return value, x; return value", [()]),
        ("return (x, value) if x else (value, x)", []),
        ("if x: value = grads[0]; return value", []),
        ("if x: return; return value", []),
        ("value, grads = scaled_gradient(x, y); return value", []),
        ("value, grads = scaled_gradient(x, y); return scaler.unscale(value)", [()]),
        ("loss, grads = scaled_gradient(x, y); loss = loss / loss_scale; return loss", [()]),
        ("loss = forward(x, y) * loss_scale; return loss", []),
        ("loss = y + value; return loss", []),
        ("(value, reg_loss), grads = gradient(x, y); return reg_loss", []),
        ("loss, grads = scaled_gradient(x, y); loss = loss * 4; return loss", []),
        ("loss = forward(x, y); return x, loss", [(1,)]),
        ("out = forward(x, y); lg, part_loss = out; return part_loss, ops.depend(lg, optimizer(x))", [(1,)]),
        ("ld = forward(x, y); done = optimizer(x); ld = ops.depend(ld, done); return ld", [()]),
        ("ld = forward(x, y); return ops.depend(ld, y)", []),
        ("loss, acc = forward(x, y); return loss, ops.depend(acc, optimizer(x))", [(0,)]),
        ("ld = forward(x, y); return ops.depend(ld, optimizer(x)), value", [(1,)]),
        ("return ops.depend(x, optimizer(grads))", []),
    ],
)
def test_the_loss_has_a_place_only_if_every_branch_returns_it_there(define, lines, places):
    step = define(f"value, grads = gradient(x, y); {lines}")
    assert list(places_of_losses(step, ()).values()) == places


@pytest.mark.parametrize(
    ("lines", "scale"),
    [
        ("return loss", None),
        ("return loss * 0.5", None),
        ("return loss * 1024", UNKNOWN),
        ("return pixels * loss", UNKNOWN),
        ("return loss * 2**10", UNKNOWN),
        ("return (loss * loss_scale).sum()", 64),
        ("return loss * loss_scale", 64),
        ("loss *= loss_scale; return loss, x", 64),
        ("return ops.mul(loss, ops.cast(loss_scale, ms.float16))", 64),
        ("return scaler.scale(loss) / 4", 512),
        ("factor = scaler.scale_value; return loss * factor.to(loss.dtype)", 512),
        ("loss, factor = loss, loss_scale; return loss * factor", 64),
        ("return scaled(x, y)", 512),
        ("if x: loss = loss * loss_scale; return loss", UNKNOWN),
        ("if OFF: loss = loss * loss_scale; return loss", None),
        ("return loss * x.loss_scale", UNKNOWN),
    ],
)
def test_a_factor_is_a_loss_scale_only_by_its_origin_or_name(define, lines, scale):
    found = makers_of_loss(define(f"loss = forward(x, y); {lines}"))[1]
    assert (float(found) if isinstance(found, ms.Tensor) else found) == scale


@pytest.mark.parametrize(
    ("lines", "updates", "may_skip"),
    [
        ("optimizer(x)", True, False),
        ("if ON: optimizer(x)", True, False),
        ("if OFF: optimizer(x)", False, False),
        ("if x: optimizer(x)", True, True),
        ("if x: return; optimizer(x)", True, True),
        ("for _ in y: optimizer(x)", True, True),
        ("optimizer(x); optimizer(y)", True, True),
        ("return optimizer.parameters", False, False),
    ],
)
def test_a_step_may_skip_unless_it_calls_its_optimizer_exactly_once(define, lines, updates, may_skip):
    reach = Reach.of(define(lines))
    assert (bool(reach.optimizers), reach.may_skip) == (updates, may_skip)


def test_of_mindspores_train_cells_only_the_plain_one_always_updates():
    net = tiny.Tiny()
    parts = nn.WithLossCell(net, tiny.cross_entropy()), tiny.momentum(net)
    cells = nn.TrainOneStepCell(*parts), nn.TrainOneStepWithLossScaleCell(*parts, ms.Tensor(8.0, ms.float32))
    assert [Reach.of(each).may_skip for each in cells] == [False, True]


@pytest.mark.parametrize("lines", ["return forward(x, y) + x", "return ops.square(x - y).mean()"])
def test_a_sum_or_a_formula_has_no_loss_function(define, lines):
    assert makers_of_loss(define(lines))[0] is FORMULA


@pytest.mark.parametrize(("has_penalty", "name"), [(False, "CrossEntropyLoss"), (True, None)])
def test_under_model_a_loss_that_is_one_term_of_a_sum_is_not_the_loss_function(tmp_path, has_penalty, name):
    class WithLoss(nn.Cell):
        def __init__(self, net):
            super().__init__()
            self.net, self.loss, self.has_penalty = net, nn.CrossEntropyLoss(), has_penalty

        def construct(self, x, y):
            logits = self.net(x)
            if self.has_penalty:
                return self.loss(logits, y) + logits.square().mean()
            return self.loss(logits, y)

    net = tiny.Tiny()
    model = ms.train.Model(WithLoss(net), optimizer=tiny.momentum(net))
    assert tiny.train(tmp_path, model).training.loss_function == name
