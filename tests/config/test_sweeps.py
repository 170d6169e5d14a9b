from ras.config.sweeps import expand_sweep


def test_sweep_is_the_cartesian_product_and_keeps_paths_and_lists_verbatim():
    constant_overrides = ["out=a,b", "policy.cover=[1,2]"]
    assert expand_sweep(["seed=range(2)", *constant_overrides, "alpha=0.1,1"]) == {
        f"seed-{seed}_alpha-{alpha}": [f"seed={seed}", *constant_overrides, f"alpha={alpha}"]
        for seed in (0, 1)
        for alpha in (0.1, 1)
    }
    assert expand_sweep(["env.file=x/a.yaml,y/b c.yaml"]) == {
        "a": ["env.file=x/a.yaml"],
        "b-c": ["env.file=y/b c.yaml"],
    }
    assert expand_sweep(["seed=3"]) == {"run": ["seed=3"]}
