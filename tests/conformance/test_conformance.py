"""Every scenario of the official suite, scored or not, passes with no failure, warning or unexplained skip."""

import pytest
from support import conformance
from support.servers import conformance_server

pytestmark = pytest.mark.parametrize("revision", conformance.REVISIONS)


def test_the_server_conforms(language, revision):
    with conformance_server(language) as server:
        problems = conformance.problems(conformance.check_server(server.url, revision))
        assert not problems, "\n".join(problems)


def test_the_client_conforms(language, revision):
    problems = conformance.problems(conformance.check_client(language, revision))
    assert not problems, "\n".join(problems)
