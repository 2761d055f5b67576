from cyclopts import App

app = App(name="python -m benchmarks")
speeds = ("measure", "evaluate", "audit", "label", "score", "sft", "opd", "rl", "verdicts", "serve")
for name in (
    *speeds,
    "coverage",
    "listening",
    "nearing",
    "rewards",
    "soak",
    "collect",
    "signals",
    "scale",
    "commands",
):
    app.command(f"benchmarks.{name}:{name}", name=name)
app()
