"""Renders blocks of code as HTML: highlighted, or drawn if they are Mermaid or SVG."""

import base64
import re
from dataclasses import dataclass
from html import escape
from xml.etree import ElementTree

from django.utils.translation import gettext as _

from conversations.rendering import highlighting
from conversations.rendering.bidi import in_running_order

# Code beyond these limits is shown plain, so that it does not use up the highlighting time that the
# message's other blocks need.
_MAX_CHARACTERS = 30_000
_MAX_LINE_LENGTH = 1_000
_SVG_NAMESPACE = "http://www.w3.org/2000/svg"
_SVG_START = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<svg\b")


@dataclass
class CodeBlock:
    code: str
    # The text after the opening backticks. Its first word names the language.
    info: str = ""
    # False until the closing backticks have been written.
    is_complete: bool = True
    # The code as HTML, which `highlight_blocks` sets. None shows the code plain.
    highlighted: str | None = None
    # The SVG of a Mermaid diagram, which `highlight_blocks` sets if it can be drawn.
    diagram: str | None = None

    @property
    def language(self) -> str:
        words = self.info.split()
        return words[0][:30].lower() if words else ""

    def html(self) -> str:
        body = in_running_order(self.highlighted or escape(self.code, quote=False))
        source = f'<pre tabindex="0"><code>{body}</code></pre>'
        if svg := self.diagram or self._as_svg():
            # In an image, an SVG can neither run a script nor load anything.
            address = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
            alternative, label = _("A drawing of the source below"), _("Source")
            source = (
                f'<div class="drawing" tabindex="0">'
                f'<img src="{address}" alt="{escape(alternative)}"></div>'
                f"<details><summary>{escape(label)}</summary>{source}</details>"
            )
        download, copy = _("Download"), _("Copy")
        classes = "code" if self.is_complete else "code unfinished"
        return (
            f'<div class="{classes}" dir="ltr"><div class="code-bar">'
            f"<span>{escape(self.info.strip())}</span>"
            f'<button type="button" class="download-code">{escape(download)}</button>'
            f'<button type="button" class="copy-code">{escape(copy)}</button></div>'
            f"{source}</div>\n"
        )

    def _as_svg(self) -> str | None:
        """Return the code as an SVG file that a browser will draw, or None if it is not one."""
        is_wanted = self.language in ("svg", "xml", "html") and _SVG_START.match(self.code)
        if not is_wanted or len(self.code) > _MAX_CHARACTERS:
            return None
        svg = self.code.strip()
        try:
            root = ElementTree.fromstring(svg)
        except (ElementTree.ParseError, LookupError, ValueError):
            return None
        # Models often leave the namespace out, since a web page does not need it.
        return (
            svg.replace("<svg", f'<svg xmlns="{_SVG_NAMESPACE}"', 1) if root.tag == "svg" else svg
        )


def highlight_blocks(blocks: list[CodeBlock]) -> bool:
    """Highlight or draw the blocks of one message. Return whether there was time for them all."""
    wanted = [block for block in blocks if _is_wanted(block)]
    answers = highlighting.highlight([(block.language, block.code) for block in wanted])
    for block, answer in zip(wanted, answers, strict=False):
        if block.language == "mermaid":
            block.diagram = answer
        else:
            block.highlighted = answer
    return len(answers) == len(wanted)


def _is_wanted(block: CodeBlock) -> bool:
    # Half a diagram would be drawn anew, and jump, with every line.
    if not block.language or (block.language == "mermaid" and not block.is_complete):
        return False
    code = block.code
    return len(code) <= _MAX_CHARACTERS and max(map(len, code.split("\n"))) <= _MAX_LINE_LENGTH
