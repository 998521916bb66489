"""Numbers and tables as R prints them, and as HTML, Markdown and LaTeX."""
