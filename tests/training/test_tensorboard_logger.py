from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_events_contain_every_documented_tag(synthetic_run):
    events = EventAccumulator(str(synthetic_run)).Reload()
    tags = events.Tags()
    expected = {"reference/loss", "predictor/validation_loss", "knee/cost"}
    expected |= {
        f"{name}/level_{level}"
        for name in ("cost", "divergence", "deficiency", "deficiency_cvar")
        for level in ("0.00", "1.00")
    }
    expected |= {
        f"policy/{name}" for name in ("actor_loss", "critic_loss", "entropy", "steps", "steps_per_second")
    }
    assert expected <= set(tags["scalars"])
    assert "deficiency_histogram/level_0.50" in tags["histograms"]
    assert tags["images"] == ["validation/front"]
    assert b"policy.learning_rate" in events.PluginTagToContent("hparams")["_hparams_/session_start_info"]
