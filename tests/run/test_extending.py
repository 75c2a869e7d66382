from tests.running import QUIET, ROOT, launch, metrics, summary


def test_the_examples_robot_and_algorithm_train_from_their_own_folder(tmp_path):
    words = ["+exp=slide", "cluster=inline", f"run_dir={tmp_path}", *QUIET]
    assert launch(*words, cwd=ROOT / "examples" / "extending").returncode == 0
    assert metrics(tmp_path)[0]["train/success_rate"] < 0.4
    assert summary(tmp_path)["eval"]["success_rate"] >= 0.9
