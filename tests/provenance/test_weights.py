from hypothesis import given
from hypothesis import strategies as st

from lineage.provenance.weights import checkpoint_weights, choose_sample, tensor_hashes

BACKBONE = {
    f"block{index}.{part}": shape for index in range(60) for part, shape in (("w", (8, 8)), ("b", (8,)))
}


def test_the_sample_is_bounded_and_survives_a_new_head_and_new_names():
    parent = choose_sample({**BACKBONE, "head": (10, 8)})
    renamed = {f"body.{name}": shape for name, shape in BACKBONE.items()}
    child = choose_sample({"stem": (4, 3), **renamed, "fc1": (5, 8), "fc2": (2, 5)})
    assert len(parent) == len(child) == 32
    assert len({f"body.{name}" for name in parent} & set(child)) == 29


def test_scalars_and_tensors_too_large_to_fetch_are_not_sampled():
    assert choose_sample({"step": (1,), "embedding": (2**20, 2**10), "weight": (3, 3)}) == ["weight"]


def test_a_tensor_is_known_by_shape_and_bytes_and_a_constant_one_not_at_all():
    content = bytes(range(24))
    assert len(tensor_hashes([((2, 3), content), ((3, 2), content), ((2, 3), content)])) == 2
    assert tensor_hashes([((6,), b"\0\0\x80\x3f" * 6)]) == ()


def sized(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def test_an_onnx_file_may_pack_its_fields_and_keep_tensors_beside_it_but_not_elsewhere(tmp_path):
    content, model = bytes(range(24)), tmp_path / "model" / "net.onnx"
    model.parent.mkdir()
    for folder in (tmp_path, model.parent):
        (folder / "data").write_bytes(b"skip" + content)

    def weights(tensor):
        model.write_bytes(b"\x08\x08" + sized(7, sized(5, sized(1, b"\x02\x03") + sized(8, b"w") + tensor)))
        return checkpoint_weights(model)

    def stored_in(name):
        place = {b"location": name, b"offset": b"4"}
        return b"".join(sized(13, sized(1, key) + sized(2, value)) for key, value in place.items())

    assert weights(sized(4, content)) == weights(stored_in(b"data")) == tensor_hashes([((2, 3), content)])
    assert weights(stored_in(b"../data")) == weights(stored_in(b".")) == ()


@given(
    st.sampled_from(
        [b"", b"\x0a", b"\x02\0\0\0\0\0\0\0{", b"\x0a\x06\x0a\x00\x12\x02", b"\x08\x01\x3a\x0c\x2a\x0a"]
    ),
    st.binary(max_size=12),
)
def test_a_file_that_is_no_checkpoint_has_no_weights(tmp_path_factory, start, rest):
    path = tmp_path_factory.getbasetemp() / "not.ckpt"
    path.write_bytes(start + rest)
    assert checkpoint_weights(path) == ()
