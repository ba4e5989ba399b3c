from toolpulse.web.pages import formats


def test_only_backticks_are_markup():
    assert formats.prose("a `<b>` & a ` <i>") == "A <code>&lt;b&gt;</code> &amp; a ` &lt;i&gt;"
