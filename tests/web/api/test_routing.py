import re

from tests.support.programs import ROOT
from toolpulse.web.api.routing import PREFIX
from toolpulse.web.routers import ROUTERS


def test_the_docs_list_exactly_the_routes_that_exist():
    routes = [route for router in ROUTERS for route in router.routes if route.path.startswith(PREFIX)]
    existing = {f"{method} {re.sub(r'{.*}', 'ID', r.path)}" for r in routes for method in r.methods}
    docs = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert set(re.findall(rf"`((?:GET|POST) {PREFIX}/[\w/.-]+)`", docs)) == existing
