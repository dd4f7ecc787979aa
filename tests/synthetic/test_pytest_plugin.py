def test_each_call_gives_a_new_folder_with_its_manifest(lineage_runs):
    (first, manifest), (second, again) = lineage_runs(3), lineage_runs(3)
    assert first != second
    assert manifest == again
    assert [run["run"] for run in manifest["runs"]] == ["train_1", "train_2", "train_3"]
    assert (first / "train_3").is_dir()
