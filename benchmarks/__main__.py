from cyclopts import App

from benchmarks.measure import measure

app = App(name="python -m benchmarks")
app.command(measure)
app()
