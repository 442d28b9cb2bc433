"""The conformance scenarios of revision 2025-03-26, which the requirements of later revisions leave out."""

import pytest
from support import conformance


@pytest.mark.parametrize("scenario", ["oauth-metadata-backcompat", "oauth-endpoint-fallback"])
def test_a_server_with_no_resource_metadata_can_be_logged_in_to(language, scenario):
    assert not conformance.problems(conformance.check_client(language, "2025-03-26", f"auth/2025-03-26-{scenario}"))
