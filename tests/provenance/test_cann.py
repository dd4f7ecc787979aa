import pytest

from lineage.provenance import environment


@pytest.mark.parametrize(
    ("variable", "below", "info"),
    [
        ("ASCEND_NNAE_HOME", "", "ascend_nnae_install.info"),
        ("ASCEND_HOME_PATH", "", "ascend_nnae_install.info"),
        ("ASCEND_OPP_PATH", "/opp/", "arm64-linux/ascend_toolkit_install.info"),
        (None, "", "ascend_nnae_install.info"),
    ],
)
def test_the_version_is_found_in_each_kind_of_installation(tmp_path, monkeypatch, variable, below, info):
    (tmp_path / info).parent.mkdir(exist_ok=True)
    (tmp_path / info).write_text("package_name=Ascend-cann\nversion=7.0.1\ninnerversion=V100\n")
    if variable:
        monkeypatch.setenv(variable, f"{tmp_path}{below}")
    else:
        monkeypatch.setattr(environment, "_CANN_PLACES", (tmp_path / "no toolkit", tmp_path))
    assert environment.current_environment().cann == "7.0.1"
