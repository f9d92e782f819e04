"""A `Summary`, shown: as one HTML file, as Markdown, or in the terminal.

`contents` lists what a report holds, as the plain text of `blocks`. `html`, `markdown` and `terminal` only lay that
out, and each does its own escaping. The other modules make the tables and charts, the terminal's
`last_lines`, and what a `notebook` shows.
"""
