"""The demos at their full length: each learned part that uses time must move a score."""

import functools

import pytest

from launch.probes import OTHER_PAST, OWN_PAST, probe_run
from tests.support.runs import finish, start

pytestmark = pytest.mark.slow
# The 16 val scenes hide too little: on them, two runs of one recipe differ by several points.
SCENES = 64


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    runs = tmp_path_factory.mktemp("demos")

    @functools.cache
    def train_and_probe(recipe, *flags):
        words = (f"--config=configs/{recipe}.py:demo", f"--workdir={runs / recipe}", *flags)
        finish(start(*words, env={"JAX_DISABLE_MOST_OPTIMIZATIONS": "0"}))
        return probe_run(str(runs / recipe), scenes=SCENES)

    def scores(recipe):
        if recipe not in ("space", "local_s3"):
            return train_and_probe(recipe)
        train_and_probe("global_s1")  # Stage 1 is the same for the three.
        shared = f"--config.init_from={runs}/global_s1/stage1", "--config.stages.stage1.steps=0"
        return train_and_probe(recipe, *shared)

    return scores


@pytest.mark.parametrize("recipe", ["global_s1", "local_s3"])
def test_time_attention_reads_what_is_hidden_from_the_past(recipe, probed):
    own, other = (probed(recipe)[past]["hidden_error"] for past in (OWN_PAST, OTHER_PAST))
    assert own <= 0.75 * other
    assert own < probed("space")[OWN_PAST]["hidden_error"]


def test_the_demo_scores_and_its_flow_helps_the_tracker(probed):
    scores = probed("global_s1")
    assert scores[OWN_PAST]["vpq"] >= 0.65
    assert scores[OWN_PAST]["aq"] > scores["`iou` tracker: no flow"]["aq"]


@pytest.mark.parametrize("recipe", ["vip_deeplab", "mask2former_vps"])
def test_tracks_break_with_another_scenes_past(recipe, probed):
    assert probed(recipe)[OTHER_PAST]["aq"] < probed(recipe)[OWN_PAST]["aq"]
