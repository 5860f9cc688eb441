"""Plain text as a booktabs table that pdfLaTeX compiles."""

import re
import unicodedata

from pylatexenc.latexencode import unicode_to_latex

# pylatexenc knows many more, but their commands need packages or font encodings.
_COMMANDS = "&%$#_{}\\~^<>–§…±×·−≤≥≈≠∞→‖√²αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
# Braced, or a row that starts with [ or * would be read as an argument of the line break.
_OWN = {"[": "{[}", "*": "{*}", "`": r"\textasciigrave{}", "|": "$|$"}
_OWN |= {"ᵀ": r"$^\top$", "⁻¹": "$^{-1}$"}
_SYMBOL = re.compile(r"\b(S|[α-ξπρσ-ω]|L)_(eff|max|min|median|\d)\b|⁻¹|.", re.DOTALL)
# What pdfLaTeX's default fonts can set besides ASCII, as accents on a letter or as they are.
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")
_NATIVE = "ßæÆøØœŒłŁ—‘’“”°µ€£"
_WRAP_ABOVE = 60
_WRAPPED_COLUMN = r">{\raggedright\arraybackslash}p{\dimexpr%.3f\linewidth-2\tabcolsep}"


def escape(text: str) -> str:
    def replace(match: re.Match[str]) -> str:
        if match[1]:
            return f"${_character(match[1])}_{{\\mathrm{{{match[2]}}}}}$"
        if match[0] == "-" and match.string.startswith("--", match.start()):
            return "-{}"
        return _OWN.get(match[0]) or _character(match[0])

    return _SYMBOL.sub(replace, unicodedata.normalize("NFC", " ".join(text.split())))


def _character(symbol: str) -> str:
    """Under pdfLaTeX, a character that it cannot set appears as its code point."""
    if symbol in _COMMANDS:
        return str(unicode_to_latex(symbol, replacement_latex_protection="braces"))
    code = f"{{[}}U+{ord(symbol):04X}]"
    if not symbol.isprintable():
        return code
    if symbol.isascii() or symbol in _NATIVE:
        return symbol
    if ord(symbol) < 0x180 and _ACCENTED.fullmatch(unicodedata.normalize("NFD", symbol)):
        return symbol
    return rf"\ifdefined\Umathchar {symbol}\else{code}\fi{{}}"


def latex_table(title: str, note: str, headings: list[str], rows: list[list[str]]) -> str:
    """A float scaled to fit the line or, if it holds running text, a table that spans pages."""
    lengths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    header, *body = [" & ".join(map(escape, row)) + r" \\" for row in [headings, *rows]]
    caption = f"\\caption{{{escape(title)}}}"
    if max(lengths) > _WRAP_ABOVE:
        weights = [length**0.5 for length in lengths]
        widths = "".join(_WRAPPED_COLUMN % (weight / sum(weights)) for weight in weights)
        opening = [
            r"% Needs \usepackage{array,booktabs,longtable}",
            rf"{{\footnotesize\begin{{longtable}}{{{widths}}}",
            caption + r" \\",
        ]
        rules = [r"\toprule", header, r"\midrule\endhead", *body, r"\bottomrule"]
        closing = [r"\end{longtable}", rf"\noindent {escape(note)}\par}}"]
    else:
        opening = [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table}[htbp]\centering",
            caption,
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(headings) - 1)}}}",
        ]
        rules = [r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
        closing = [
            r"\end{tabular}}\par\smallskip",
            rf"\parbox{{\linewidth}}{{\footnotesize {escape(note)}}}",
            r"\end{table}",
        ]
    return "\n".join([*opening, *rules, *closing]) + "\n"
