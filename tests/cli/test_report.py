from tests.support.alerting import incident
from tests.support.service import toolpulse
from toolpulse.store.sqlite import incidents
from toolpulse.store.state import connect


def test_an_incident_is_found_by_the_start_of_its_id(tmp_path):
    incidents.save(connect(tmp_path), incident())
    done = toolpulse("report", "inc-s", "--data-dir", tmp_path)
    assert done.stdout.startswith("# `search`: `results[*].rank` changed from number to string\n")
    unknown = toolpulse("report", "nope", "--data-dir", tmp_path)
    assert (unknown.returncode, "No incident has the id 'nope'" in unknown.stderr) == (2, True)
