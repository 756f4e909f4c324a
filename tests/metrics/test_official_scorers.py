import json
import subprocess

import pytest

from benchmarks import scoring
from benchmarks.timing import PeerMissing
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Source, read_predictions, submission_writer


@pytest.mark.peer
def test_vpsnets_script_accepts_our_submission_and_agrees(cli, tmp_path):
    truth, ours = tmp_path / "truth", tmp_path / "ours"
    try:
        command = scoring.vpsnet_command(truth, ours)
    except PeerMissing as reason:
        pytest.skip(str(reason))
    scoring.write_clips(tmp_path, 2)
    dataset = get_dataset("cityscapes_vps")
    split = dataset.open(Source(str(truth)), "val")
    submission = submission_writer(ours, dataset, split, "val")
    for key, read in read_predictions(f"{tmp_path}/predictions", dataset, split).frames.items():
        submission.write(*key, read())
    submission.finish()
    subprocess.run(command, check=True)
    flags = (f"--truth={truth}", f"--predictions={ours}", f"--json={tmp_path}/s.json")
    cli("score", "--dataset=cityscapes_vps", *flags)
    vpq = json.loads((tmp_path / "s.json").read_text())["vpq"]
    assert 0.1 < vpq < 0.9 and vpq == pytest.approx(scoring.vpsnet_score(ours), abs=1e-6)
