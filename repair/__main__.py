import typer

from repair.cli import refuse_misplaced_url, repair

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(repair)
refuse_misplaced_url()
app(prog_name="python -m repair")
