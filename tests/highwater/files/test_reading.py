import json
import os
import signal
import subprocess
import sys
import time
from datetime import date
from email.message import EmailMessage
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image

from fixtures import documents
from highwater.files.reading import Reading, limits, reasons
from highwater.files.reading.reader import FileReader
from protocol.errors import Error
from slackmodel.document import nodes
from slackmodel.document.nodes import Code, Group, Link, List, Mention, Paragraph, Styled

CANVAS = "application/vnd.slack-docs"
ROOT = Path(__file__).parents[3]
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and its limit on memory")


@pytest.fixture(scope="module")
def reader():
    with FileReader() as reader:
        yield reader


@pytest.fixture
def read(reader, tmp_path):
    def read(content, name="", mimetype=""):
        (tmp_path / "hash").write_bytes(content.encode() if isinstance(content, str) else content)
        return reader.read(tmp_path / "hash", name, mimetype)

    return read


def child_of(reader):
    return reader._process._child.process


def words(reading):
    assert reading.reason is None
    return set(reading.text.split())


def item(*content):
    return Group([Paragraph(list(content))])


def word_with(body, **parts):
    parts = {"document": body, **parts}
    xml = {f"word/{name}.xml": f"<w:x>{inner}</w:x>" for name, inner in parts.items()}
    return documents.with_parts(documents.word(), xml)


# Text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(("Zoë, 会議 🎉", it) for it in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        ("hello, world", "utf-16-le"),
        ("The naïve café costs €5, “ok”", "cp1252"),
        ("Zoë Müller,São Paulo\r\nRenée,Köln", "cp1252"),
        ("名前,金額\n田中,100", "cp932"),
        pytest.param("x,y\n" * 100_000 + "田中さんの会議", "cp932", id="late"),
        ("会議の議事録", "iso-2022-jp"),
        ("Łukasz Wałęsa;Gdańsk", "cp1250"),
        ("Привет, как дела", "cp1251"),
        ("\x1b[31mred\x1b(B\x1b[m", "ascii"),
        ("", "ascii"),
    ],
)
def test_text_is_read_as_it_was_saved(read, text, encoding):
    assert read(text.encode(encoding)) == Reading(text)


def test_a_bad_byte_is_named_and_spoils_nothing_else(read):
    reading = read("Müller café ".encode() + b"\xe9 end")
    assert reading == Reading("Müller café \ufffd end", reasons.UNKNOWN_CHARACTERS)


def test_text_can_be_stored(read):
    assert "\0" not in read("a line of a log\n" * 20 + "\0").text
    assert read(r'["a\ud800b"]', "\udc80", "application/vnd.slack-list") == Reading("a b")


def test_text_is_cut_only_past_the_limit(read):
    text = "é" * limits.CHARACTERS
    assert read(text) == Reading(text)
    assert read(text + "x") == Reading(text, reasons.TOO_LONG)


def test_uploaded_html_is_code(read):
    source = "<ol><li>one<img src=a></ol><script>go()</script>"
    assert read(source, "a.html", "text/html") == Reading(source)
    assert "café" in words(read("<p>caf&eacute;", "a.html", "text/html"))


def test_an_email_from_slack_is_what_it_shows(read):
    html = "<style>p{}</style><table><td>a<td>b</table></body></html>c<div></div>d"
    assert words(read(html, "Re: lunch", "text/html")) >= {"a", "b", "c", "d"}
    assert "p{}" not in read(html, "", "text/html").text


def test_an_email_has_its_head_bodies_and_attachments(read):
    mail = EmailMessage()
    mail["Subject"] = "Grüße"
    mail.set_content("plain", cte="base64")
    mail.add_alternative("<p>rich</p>", subtype="html")
    mail.add_attachment(documents.pdf("inside"), "application", "pdf", filename="a.pdf")
    found = words(read(bytes(mail), "a.eml"))
    assert found == {"Subject:", "Grüße", "plain", "rich", "a.pdf", "inside"}
    mail.add_attachment(documents.image(), "image", "png")
    reading = read(bytes(mail), "a.eml")
    assert (reading.reason, reading.image_type) == (reasons.INNER_FILE, None)


def test_transcripts_and_lists(read):
    vtt = "WEBVTT\n\n00:01.000 --> 00:02.000\n<v Ada>ship <b>it</b> &amp; go"
    assert read(vtt) == Reading("Ada: ship it & go")
    lines = {"lines": [{"user_id": "U1", "start_time_ms": 5, "contents": "Grüße"}]}
    assert read(json.dumps(lines), "", "application/vnd.slack-huddle-transcript") == Reading(
        "Grüße"
    )
    runs = [{"type": "text", "text": "la"}, {"type": "text", "text": "unch"}]
    rows = {"items": [{"id": "R1", "fields": [{"elements": runs}, {"number": [42]}]}]}
    assert read(json.dumps(rows), "", "application/vnd.slack-list") == Reading("launch\n42")


# Canvases and posts


def test_a_canvas_is_a_document(read):
    reading = read(
        """<div class="quip-canvas-content"><h1>Plan</h1><script>no()</script>
        <p>Ask <control><a>@U01ADA</a></control> <b>now</b><lnk href="https://a.test">here</lnk></p>
        <div data-section-style='6'><ul><li value='3'>a<br/></li><ul><li>b</li></ul></ul></div>
        <div data-section-style='7'><ul><li class='checked'>done</li><li>open</li></ul></div>
        <p class="prettyprint line">if x:</p><p class="prettyprint line">  y</p>
        <blockquote><a href="javascript:no()">said</a></blockquote>
        <table><tr><td><p>cell</p></td></tr></table></div>""",
        mimetype=CANVAS,
    )
    link = Link(["here"], "https://a.test")
    assert reading.document == [
        Paragraph(["Plan"], "heading"),
        Paragraph(["Ask ", Mention("@", "U01ADA"), " ", Styled(["now"], "bold"), link]),
        List([Group([Paragraph(["a"]), List([item("b")], 1)])], 3),
        List([item("☑ done"), item("☐ open")]),
        Code(["if x:\n  y"]),
        nodes.Quote([Paragraph(["said"])]),
        nodes.Table([nodes.Cells([item("cell")])]),
    ]
    assert words(reading) >= {"Plan", "cell", "https://a.test"}


@pytest.mark.parametrize("opening", ["<blockquote>", "<ul><li>", "<table><tr><td>", "<b><i>"])
def test_a_deep_canvas_keeps_its_words(read, opening):
    def levels(parts):
        return 1 + max((levels(p.content) for p in parts if isinstance(p, nodes.Parent)), default=0)

    reading = read(opening * 60 + "<a href='https://a.test'>deep</a>", mimetype=CANVAS)
    assert "deep" in words(reading)
    assert levels(reading.document) <= 28
    reading = read(opening * 3000 + "deeper", mimetype=CANVAS)
    assert reading.reason or "deeper" in reading.text


def test_a_post_is_a_document(read):
    lines = [
        {"type": "h1", "text": "Plan"},
        {"type": "p", "text": "🎉 go on", "formats": {"b": [3, 5]}, "links": {"https://a": [6, 8]}},
        {"type": "cl", "text": "done", "checked": True},
        {"type": "new", "caption": "unforeseen"},
    ]
    reading = read(json.dumps({"root": {"children": lines}}), "Plan", "text/plain")
    assert reading.document == [
        Paragraph(["Plan"], "heading"),
        Paragraph(["🎉 ", Styled(["go"], "bold"), " ", Link(["on"], "https://a")]),
        List([item("☑ done")]),
    ]
    assert "unforeseen" in words(reading)


# PDF and Office


def test_a_pdf_is_known_by_its_bytes(read):
    content = documents.pdf("an exam-\nple", "", "café", comment="noted", field="typed")
    found = words(read(content, "a.txt", "video/mp4"))
    assert found == {"an", "example", "exam-ple", "café", "noted", "typed"}
    assert read("It starts with %PDF-1.4") == Reading("It starts with %PDF-1.4")


def test_a_page_of_pictures_is_named(read):
    assert read(documents.pdf("one", None, "three")) == Reading("one\nthree", reasons.PICTURES)
    assert read(documents.powerpoint("one", None)).reason == reasons.PICTURES
    assert read(documents.word(picture=documents.image())).reason == reasons.PICTURES


def test_word(read):
    content = documents.word("body", table=[["a", "b"]], header="up", footer="down", comment="hm")
    assert words(read(content)) == {"body", "a", "b", "up", "down", "hm"}


def test_word_with_footnotes_text_boxes_and_changes(read):
    box = "<w:txbxContent><w:p><w:t>boxed</w:t></w:p></w:txbxContent>"
    content = word_with(
        "<w:p><w:t>sp</w:t><w:del><w:delText>old</w:delText></w:del><w:t>lit</w:t><w:tab/>"
        f"<w:ins><w:t>new</w:t></w:ins><m:AlternateContent><m:Choice>{box}</m:Choice>"
        f"<m:Fallback>{box}</m:Fallback></m:AlternateContent></w:p>",
        footnotes="<w:p><w:t>noted</w:t></w:p>",
    )
    assert read(content).text.split() == ["old", "boxed", "split", "new", "noted"]


def test_excel(read):
    sheets = {"One": [["a", 4711, 0.1 + 0.2]], "Empty": [], "Two": [[date(2024, 3, 1)]]}
    content = documents.excel(sheets, comment="hm", header="up", text_box="boxed")
    assert words(read(content)) == {*sheets, "a", "4711", "0.3", "2024-03-01", "hm", "up", "boxed"}


def test_excel_with_a_button_and_a_formula_that_was_never_calculated(read):
    sheet = '<worksheet><sheetData><row><c r="A1"><f>1+1</f>{}</c></row></sheetData></worksheet>'
    button = "<xml><v:textbox><div>Press<br>me</div></v:textbox></xml>"
    for result, reason in (("<v>2</v>", None), ("<v/>", reasons.NO_RESULTS)):
        parts = {"xl/worksheets/sheet1.xml": sheet.format(result), "xl/drawings/a.vml": button}
        reading = read(documents.with_parts(documents.excel({"One": []}), parts))
        assert reading.reason == reason
        assert reading.text.endswith("Press\nme")


def test_powerpoint(read):
    titles = [f"slide{n}" for n in range(12)]
    assert read(documents.powerpoint(*titles, notes="say")) == Reading("\n".join([*titles, "say"]))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: documents.pdf("a", encrypted=True), reasons.ENCRYPTED),
        (lambda: documents.pdf("a")[:-40], reasons.DAMAGED),
        (lambda: documents.word("a")[:-40], reasons.DAMAGED),
        (lambda: documents.image()[:20], reasons.DAMAGED),
        (lambda: word_with("<o:OLEObject/>"), reasons.INNER_FILE),
        (lambda: b"\0\0\0\x18ftypmp42", reasons.RECORDING),
        (lambda: bytes(range(256)) * 9, reasons.UNKNOWN_KIND),
        (lambda: rb"{\rtf1 caf\'e9}", reasons.UNKNOWN_KIND),
    ],
)
def test_what_is_not_read_says_why(read, make, reason):
    assert read(make()).reason == reason


def test_entities_are_not_expanded(read):
    xml = '<!DOCTYPE x [<!ENTITY a "boom">]><p><t>&a;</t></p>'
    content = documents.with_parts(documents.word(), {"word/document.xml": xml})
    assert read(content) == Reading(reason=reasons.DAMAGED)


def test_a_package_that_expands_too_far_is_not_opened(read):
    content = bytearray(documents.word("a"))
    size_in_directory = content.rindex(b"word/document.xml") - 22
    content[size_in_directory : size_in_directory + 4] = (2**31).to_bytes(4, "little")
    assert read(content) == Reading(reason=reasons.TOO_LARGE)


# Images


@pytest.mark.parametrize("format", ["PNG", "JPEG", "GIF", "WEBP"])
def test_an_image_has_a_thumbnail(read, format):
    reading = read(documents.image(format, (3000, 1500)), "a.txt", "text/plain")
    assert (reading.reason, reading.image_type) == (reasons.IMAGE, f"image/{format.lower()}")
    thumbnail = Image.open(BytesIO(reading.thumbnail))
    assert (thumbnail.format, thumbnail.size) == ("WEBP", (720, 360))


def test_a_thumbnail_is_upright_and_has_no_metadata(read):
    thumbnail = Image.open(BytesIO(read(documents.image("JPEG", orientation=6)).thumbnail))
    assert thumbnail.size == (20, 40)
    assert thumbnail.getpixel((10, 2))[0] > 200
    assert not {"exif", "xmp", "icc_profile"} & set(thumbnail.info)


def test_svg_and_too_many_pixels_have_no_thumbnail(read):
    svg = "<svg><text>a</text></svg>"
    assert read(svg, "a.png", "image/png") == Reading(svg, reasons.IMAGE)
    Image.new("1", (9000, 9000)).save(huge := BytesIO(), "PNG")
    assert read(huge.getvalue()) == Reading(reason=reasons.IMAGE, image_type="image/png")


# The child


def test_one_child_serves_many_files_and_ends_with_the_reader():
    with FileReader() as reader:
        assert reader._process is None
        reader.read(Path(__file__), "", "")
        child = child_of(reader)
        reader.read(Path(__file__), "", "")
        assert child_of(reader) is child
    assert child.poll() is not None


def test_a_fault_of_the_machine_is_raised(reader, read, tmp_path, monkeypatch):
    with pytest.raises(Error, match="Cannot open"):
        reader.read(tmp_path / "absent", "", "")
    for program in ("false", str(tmp_path / "absent")):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "executable", program)
            with pytest.raises(Error, match="could not be started"):
                read("a")
    assert read("a") == Reading("a")


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_is_not_blamed_on_the_next_file(reader, read, sent):
    read("a")
    child_of(reader).send_signal(sent)
    assert child_of(reader).wait() == -sent
    assert read("b") == Reading("b")


def test_a_slow_file_is_given_up(read, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(limits, "SECONDS", 0.001)
        assert read(word_with("<w:p/>" * 1_000_000)).reason == reasons.TOO_SLOW
    assert read("next") == Reading("next")


@linux
def test_a_file_that_needs_too_much_memory_keeps_what_was_read(read):
    far_apart = [["a"], *[[]] * 50_000, [None] * 5000 + ["b"]]
    reading = read(documents.excel({"One": [["kept"]], "Two": far_apart}))
    assert "kept" in reading.text
    assert reading.reason in (reasons.CRASHED, reasons.TOO_LARGE)
    assert read("next") == Reading("next")


@linux
def test_the_child_gets_no_secrets(monkeypatch):
    monkeypatch.setenv("SLACK_TOKEN", "xoxb-made-up")
    with FileReader() as reader:
        reader.read(Path(__file__), "", "")
        assert b"xoxb-made-up" not in Path(f"/proc/{child_of(reader).pid}/environ").read_bytes()


def test_the_child_can_make_no_socket():
    code = """import os, socket
from highwater.files.reading.confinement import confine
confine(os.getppid())
socket.socket()"""
    ended = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert "not allowed while reading files" in ended.stderr


@linux
def test_a_busy_child_ends_with_its_parent(tmp_path):
    def is_running(pid):
        try:
            return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
        except OSError:
            return False

    os.mkfifo(pipe := tmp_path / "pipe")
    code = f"""from pathlib import Path
from highwater.files.reading.reader import FileReader
reader = FileReader()
reader.read(Path("README.md"), "", "")
print(reader._process._child.process.pid, flush=True)
reader.read(Path({str(pipe)!r}), "", "")"""
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, stdout=subprocess.PIPE) as parent:
        child = int(parent.stdout.readline())
        with pipe.open("wb"):
            parent.kill()
            while is_running(child):
                time.sleep(0.05)


def test_the_parent_loads_no_library():
    code = "import sys, highwater.files.reading.reader; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert not {"chardet", "lxml", "PIL", "pypdfium2", "python_calamine"} & set(loaded)
