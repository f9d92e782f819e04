import pytest

from deadheat.reports.render.pages import html


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. The test fails if the page logs an error or asks for anything but itself."""
    file = tmp_path / "report.html"
    errors, requests = [], []

    def show(run, **options):
        file.write_text(html.render(run), encoding="utf-8")
        page = browser.new_page(offline=True, **options)
        page.set_default_timeout(120_000)  # On busy cores, Plotly alone can take half a minute to load.
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: request.url.startswith("blob:") or requests.append(request.url))
        page.goto(file.as_uri())
        return page

    yield show
    for context in browser.contexts:
        context.close()
    assert errors == []
    assert requests == [file.as_uri()]
