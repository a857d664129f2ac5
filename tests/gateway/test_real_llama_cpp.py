from dataclasses import replace

import pytest

from darwin_site.gateway.models import ModelProfile
from mutations.portfolio.rules.prompt import assemble
from tests.gateway.conftest import QUESTION, call
from tests.portfolio.test_rules import ROOMY, material
from tests.support.llama_cpp import running_llama_cpp
from tests.support.refusals import refused
from tests.support.site import darwin

pytestmark = [pytest.mark.django_db, pytest.mark.slow]


def test_a_real_llama_cpp_passes_the_trial_and_takes_the_schemas_of_an_analysis():
    with running_llama_cpp(window=1_024) as address:
        where = ["--provider", "chat", "--base-url", address, "--model", "smollm2"]
        darwin("model", "add", "free", *where)
        darwin("model", "add", "guided", *where, "--guided")
        for name, guided_reply in (("free", None), ("guided", 3_000)):
            assert darwin("model", "try", name, "--json")["output_tokens"] > 0

            profile = ModelProfile.objects.get(name=name)
            assert profile.context_tokens == 1_024
            profile.context_tokens, profile.max_output_tokens = 32_768, 8
            question = assemble(material(), room=ROOMY, guided_reply=guided_reply).question
            with refused("reply_cut_off"):
                call(profile, replace(question, instructions="Answer.", text="Go."))

        # A digit is a token, so this is estimated to fit and does not. It must not be cut.
        with refused("request_refused", "context"):
            call(profile, replace(QUESTION, text="7" * 2_000))
