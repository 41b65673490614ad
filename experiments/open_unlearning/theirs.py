"""Call an installed open-unlearning on one checkpoint, in its own environment. `compare.py` starts this.

The arguments are its folder, and Hydra's overrides for each benchmark. The figures and each metric's CPU time
go to result.json, beside its logs.
"""

import json
import sys
import time
from pathlib import Path

checkout = Path(sys.argv[1])
sys.path.insert(0, str(checkout / "src"))

import hydra  # noqa: E402
from evals import get_evaluators  # noqa: E402
from model import get_model  # noqa: E402

COMPARING = ("forget_quality", "privleak")  # they read the retrained model's log

for overrides in json.loads(sys.argv[2]):
    with hydra.initialize_config_dir(str(checkout / "configs"), version_base=None):
        config = hydra.compose("eval.yaml", overrides)
    model, tokenizer = get_model(config.model)
    (evaluator,) = get_evaluators(config.eval).values()
    metrics, seconds = getattr(evaluator, "metrics", {"all": None}), {}
    for name in sorted(metrics, key=lambda name: name in COMPARING):
        if name in COMPARING and (log := evaluator.eval_cfg.retain_logs_path):
            while not Path(log).with_name("result.json").exists():
                time.sleep(1)
        evaluator.metrics = {name: metrics[name]}  # what earlier ones have logged is reused, as in one call
        start = time.process_time()
        figures = evaluator.evaluate(
            model=model, tokenizer=tokenizer, template_args=config.model.template_args
        )
        seconds[name] = time.process_time() - start
        print(f"{name}: {seconds[name]:.1f} s", flush=True)
    folder = Path(config.paths.output_dir)
    if evaluator.name != "LMEval":  # the log also has the figures that others are made of
        logged = json.loads(next(folder.glob("*_EVAL.json")).read_text())
        figures = {name: entry["agg_value"] for name, entry in logged.items()}
    (folder / "result.json").write_text(json.dumps({"figures": figures, "seconds": seconds}))
