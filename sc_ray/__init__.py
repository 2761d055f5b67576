"""Speech judges from listeners' votes. Each name loads when it is first used, so importing this is quick."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sc_ray.data.check import check
    from sc_ray.judges.saved import load_judge
    from sc_ray.measures.custom import custom_measure
    from sc_ray.recipe.annotate import annotate
    from sc_ray.recipe.assess import evaluate, rank
    from sc_ray.recipe.audit import audit
    from sc_ray.recipe.calibrating import calibrate, measure
    from sc_ray.recipe.degrade import degrade
    from sc_ray.recipe.demo import demo
    from sc_ray.recipe.export import export
    from sc_ray.recipe.importing import import_results
    from sc_ray.recipe.judging import estimate, judge, label
    from sc_ray.recipe.monitor import monitor
    from sc_ray.recipe.pairs import pairs
    from sc_ray.recipe.preview import fetch, preview
    from sc_ray.recipe.run import run
    from sc_ray.recipe.scoring import calibrate_scores, estimate_scoring, score
    from sc_ray.recipe.serving import serve, serve_application
    from sc_ray.recipe.synthesize import synthesize
    from sc_ray.runtime.errors import UserError

# These libraries report to their makers, even when every model is cached, unless these are set first.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# On a CPU each length of clip adds compiled kernels to these caches, so memory would grow with the table.
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")

__all__ = [
    "UserError",
    "annotate",
    "audit",
    "calibrate",
    "calibrate_scores",
    "check",
    "custom_measure",
    "degrade",
    "demo",
    "estimate",
    "estimate_scoring",
    "evaluate",
    "export",
    "fetch",
    "import_results",
    "judge",
    "label",
    "load_judge",
    "measure",
    "monitor",
    "pairs",
    "preview",
    "rank",
    "run",
    "score",
    "serve",
    "serve_application",
    "synthesize",
]
_MODULES = {
    "UserError": "runtime.errors",
    **{name: f"recipe.{name}" for name in ("annotate", "pairs", "synthesize")},
    "import_results": "recipe.importing",
    "audit": "recipe.audit",
    "check": "data.check",
    "custom_measure": "measures.custom",
    "degrade": "recipe.degrade",
    "demo": "recipe.demo",
    "evaluate": "recipe.assess",
    "export": "recipe.export",
    "rank": "recipe.assess",
    "load_judge": "judges.saved",
    "monitor": "recipe.monitor",
    **dict.fromkeys(("fetch", "preview"), "recipe.preview"),
    "run": "recipe.run",
    **dict.fromkeys(("calibrate_scores", "estimate_scoring", "score"), "recipe.scoring"),
    **dict.fromkeys(("serve", "serve_application"), "recipe.serving"),
    **dict.fromkeys(("calibrate", "measure"), "recipe.calibrating"),
    **dict.fromkeys(("estimate", "judge", "label"), "recipe.judging"),
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'sc_ray' has no attribute {name!r}")
    return getattr(import_module(f"sc_ray.{_MODULES[name]}"), name)
