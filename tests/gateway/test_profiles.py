import pytest
from django.urls import reverse

from darwin_site.audit.models import Entry
from darwin_site.gateway import hosts, ollama, services
from darwin_site.gateway.models import ModelProfile, key_for
from darwin_site.gateway.status import health_checks
from darwin_site.jobs.models import Job
from darwin_site.lib.encryption import decrypt, encrypt
from tests.gateway.conftest import TRIAL_REPLY
from tests.support.programs import free_port
from tests.support.refusals import refused
from tests.support.site import audited, run_jobs, signed_in

LIST = reverse("admin:gateway_modelprofile_changelist")


@pytest.fixture
def save(admin, server):
    def submit(profile=None, **fields):
        usual = {
            "name": "Team model",
            "provider": "chat",
            "address": f"{server.url}/v1",
            "model": "scripted",
            "context_tokens": 8_000,
            "max_output_tokens": 1_000,
            "timeout_seconds": 60,
            "use_by_default": True,
        }
        url = f"{LIST}{profile.pk}/change/" if profile else f"{LIST}add/"
        return signed_in(admin).post(url, usual | fields, follow=True)

    return submit


def test_a_key_is_encrypted_kept_and_never_shown(admin, save):
    assert "typed-key" not in save(api_key="typed-key", model="").text
    save(api_key="typed-key")
    profile = ModelProfile.objects.get()
    save(profile, model="another")

    profile.refresh_from_db()
    assert (profile.model, key_for(profile)) == ("another", "typed-key")
    page = signed_in(admin).get(f"{LIST}{profile.pk}/change/").text
    assert profile.encrypted_api_key not in page
    assert "typed-key" not in repr([page, vars(profile), list(Entry.objects.values())])
    assert audited("modelprofile.added")

    save(profile, forget_key=True)
    assert key_for(ModelProfile.objects.get()) == ""


def test_a_stored_key_does_not_follow_a_change_of_address(save, server):
    save(api_key="typed-key")
    assert "Enter the key again" in save(ModelProfile.objects.get(), address=server.url).text
    assert ModelProfile.objects.get().address == f"{server.url}/v1"


def test_a_secret_needs_the_key_that_encrypted_it(settings):
    token = encrypt("secret")
    settings.DARWIN_KEYS = {"encryption": "another"}
    with refused("secret_unreadable", "Enter it again"):
        decrypt(token)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"address": "models.example"}, "starts with http"),
        ({"address": "https://me:secret@models.example"}, "Leave the user name"),
        ({"address": "https://models.example?key=secret"}, "Leave the query out"),
        ({"max_output_tokens": 8_000}, "less than the context window"),
        ({"api_key": "two\nlines"}, "Paste it again"),
    ],
)
def test_a_profile_that_cannot_work_is_refused(save, fields, cause):
    assert cause in save(**fields).text
    assert not ModelProfile.objects.exists()


def test_one_profile_is_the_default_or_none_is(save):
    save(name="First")
    save(name="Second")
    second = ModelProfile.objects.default()
    assert second.name == "Second"
    save(second, name="Second", use_by_default=False)
    assert ModelProfile.objects.default() is None


def test_an_admin_tries_a_profile_and_sees_that_it_passed_or_the_cause(admin, operator, server):
    url = reverse("gateway:try", args=[server.add_profile().public_id])
    assert signed_in(operator).post(url).status_code == 403

    server.script = [TRIAL_REPLY, "Red, I think."]
    client = signed_in(admin)
    pages = []
    for _ in range(2):
        client.post(url)
        run_jobs()
        pages.append(client.get(Job.objects.last().result_url).text)
    failed = Job.objects.first()
    assert ["It passed a trial" in page for page in pages] == [True, False]
    assert "malformed_reply" in pages[1]
    assert failed.error_code == "malformed_reply"
    assert "malformed_reply" in client.get(LIST).text


def test_only_local_models_that_can_write_are_offered(server, monkeypatch):
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.setenv(variable, "from-environment")
    server.models = [
        {"name": "small:latest", "size": 1},
        {"name": "large:latest", "size": 9},
        {"name": "embedder:latest", "size": 5},
        {"name": "huge:cloud"},
        {"name": "apple:12b-mlx", "size": 30},
        {"name": "copy:latest", "size": 30, "details": {"format": "safetensors"}},
        *({"name": name, "size": 20} for name in ("", "a\0b")),
        {"name": "alias:latest", "remote_host": "https://models.example"},
    ]
    assert [(offer.model, offer.address) for offer in services.available_models()] == [
        *((service.model, service.address) for service in hosts.SERVICES),
        ("large:latest", server.url),
        ("small:latest", server.url),
    ]


def test_only_an_admin_takes_up_an_offer_and_twice_is_once(admin, operator, server):
    name = "scripted:latest in Ollama"
    assert f"Use {name}" in signed_in(admin).get(LIST).text
    with refused("forbidden", "admin"):
        services.use_model(operator, name)
    with refused("offer_gone"):
        services.use_model(admin, "absent")
    chosen = ModelProfile.objects.create(name="Chosen meanwhile", is_default=True)
    with refused("changed_meanwhile"):
        services.use_model(admin, name)
    chosen.delete()
    assert services.use_model(admin, name) == services.use_model(admin, name)
    assert ModelProfile.objects.get().is_default


def test_the_doctor_says_what_it_found_and_calls_no_model(db, server, monkeypatch):
    [found] = health_checks()
    assert (found.status, "scripted:latest in Ollama" in found.detail) == ("missing", True)
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{free_port()}")
    [nothing] = health_checks()
    assert "no model" in nothing.detail
    server.add_profile()
    [chosen] = health_checks()
    assert (chosen.status, server.requests) == ("ok", [])


@pytest.mark.parametrize(
    ("setting", "address"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":9000", "http://127.0.0.1:9000"),
        ("[::1]:9000", "http://[::1]:9000"),
        ("https://models.example/ollama/", "https://models.example:443/ollama"),
        ("models.example:port", None),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, setting, address):
    monkeypatch.setenv("OLLAMA_HOST", setting)
    assert ollama.local_address() == address
