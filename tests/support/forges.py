"""`github` and `gitea`: an empty repository on each. `hosting` is one and then the other."""

import pytest


@pytest.fixture
def github(tmp_path_factory):
    from tests.support.github import GitHub

    with GitHub.running(tmp_path_factory.mktemp("github")) as site:
        yield site


@pytest.fixture(scope="session")
def gitea_server():
    from tests.support.gitea import GiteaServer

    with GiteaServer.running() as server:
        yield server


@pytest.fixture
def gitea(gitea_server, tmp_path_factory):
    from tests.support.gitea import Gitea

    return Gitea(tmp_path_factory.mktemp("gitea"), gitea_server)


@pytest.fixture(params=["github", pytest.param("gitea", marks=pytest.mark.slow)])
def hosting(request):
    return request.getfixturevalue(request.param)
