from cyclopts import App

app = App(name="python -m benchmarks")
for name in ("measure", "evaluate", "coverage", "label", "sft", "opd", "nearing", "verdicts", "listening"):
    app.command(f"benchmarks.{name}:{name}", name=name)
app()
