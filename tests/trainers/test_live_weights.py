"""Whether a file holds a network's weights is decided by their values."""

import pytest

np = pytest.importorskip("numpy")
save_file = pytest.importorskip("safetensors.numpy").save_file

from lineage.integrations.live_weights import found_in  # noqa: E402

WEIGHT = np.random.default_rng(0).normal(size=(6, 4)).astype("float32")
TRUNCATED = (WEIGHT.view("uint32") >> 16).astype("uint16")


@pytest.mark.parametrize(
    ("stored", "live", "found"),
    [
        (WEIGHT, WEIGHT, [True]),
        (WEIGHT, WEIGHT.astype("float16"), [True]),
        (WEIGHT.astype("float16"), WEIGHT.astype("float16").astype("float32"), [True]),
        (TRUNCATED, (TRUNCATED.astype("uint32") << 16).view("float32"), [True]),
        (np.float32([1.005, 2.001]), np.float32([1.0078125, 2.0]), [True]),
        (WEIGHT, WEIGHT * np.float32(1.0001), [False]),
        (np.ones(4, "float32"), np.ones(4, "float32"), []),
    ],
    ids=["same", "narrowed", "widened", "from bfloat16", "to bfloat16", "trained a little", "constant"],
)
def test_a_cast_is_allowed_for_and_no_other_difference(tmp_path, stored, live, found):
    save_file({"renamed": stored}, tmp_path / "model.safetensors")
    assert found_in(str(tmp_path), {"weight": live}) == found
