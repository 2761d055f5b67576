from cyclopts import App

app = App(name="python -m benchmarks")
speeds = ("measure", "evaluate", "audit", "label", "score", "sft", "opd", "rl", "verdicts")
for name in (*speeds, "coverage", "listening", "nearing", "rewards", "signals"):
    app.command(f"benchmarks.{name}:{name}", name=name)
app()
