import typer

from repair.cli import repair

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(repair)
app(prog_name="python -m repair")
