import pytest

from tests.support.service import toolpulse
from toolpulse.cli import output

HOSTILE = "[bold red]x[/] :smile: \x1b[2J\r\n\u202e\ud800"
SPELLED_OUT = r"[bold red]x[/] :smile: \x1b[2J\r\n\u202e\ud800"


@pytest.mark.parametrize(
    "show",
    [
        output.say,
        lambda text: output.print_table([text], []),
        lambda text: output.print_table([""], [[text]]),
        lambda text: output.print_facts({"": text}),
    ],
)
def test_text_never_becomes_markup_or_control_codes(show, capsys):
    show(HOSTILE)
    assert capsys.readouterr().out.strip() == SPELLED_OUT


def test_a_pipe_gets_whole_lines(capsys):
    output.print_table(["n", "text"], [[1, "word " * 99 + "end"], [None, "é"]], right=["n"])
    assert capsys.readouterr().out == f"n  text\n1  {'word ' * 99}end\n-  é\n"


def test_a_terminal_that_is_not_utf_8_gets_escapes(tmp_path):
    done = toolpulse("tools", "--data-dir", tmp_path / "café", env={"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0 and r"caf\xe9" in done.stdout
