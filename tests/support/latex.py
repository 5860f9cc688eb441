"""Compiling tables with pdfLaTeX."""

import shutil
import subprocess

PREAMBLE = r"\documentclass{article}\usepackage{array,booktabs,graphicx,longtable}"


def compile_tables(tables, folder):
    assert shutil.which("pdflatex"), "`make test-all` needs texlive-latex-recommended"
    assert tables
    body = "\\clearpage\n".join(tables)
    (folder / "all.tex").write_text(rf"{PREAMBLE}\begin{{document}}{body}\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
