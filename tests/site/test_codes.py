"""One-time codes, from the pages."""

from datetime import timedelta

import pyotp
import pytest
from django.core.management import call_command
from django.test import Client
from django.utils import timezone

from darwin_site.access import codes, services
from darwin_site.access.actors import System
from darwin_site.access.models import Authenticator, User
from darwin_site.access.sso import services as sso
from darwin_site.access.sso.provider import OidcProfile, read_provider
from tests.site.test_sso import VARIABLES
from tests.support.refusals import refused
from tests.support.site import audited, darwin, signed_in

PASSWORD = "a long walk by the river"
SECRET = "GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ"
CODE = "/login/code/"


def enrol(user):
    """Five minutes ago, so that the present code is still unused."""
    services.set_password(user, PASSWORD)
    then = timezone.now() - timedelta(minutes=5)
    return codes.turn_on(user, SECRET, pyotp.TOTP(SECRET).at(then), now=then)


def give_password(user, after=""):
    browser = Client()
    reply = browser.post(
        "/login/", {"username": user.username, "password": PASSWORD, "next": after}
    )
    assert reply.url == CODE
    return browser


def is_in(browser):
    return browser.get("/account/").status_code == 200


def gets_in(user, code):
    (browser := give_password(user)).post(CODE, {"code": code})
    return is_in(browser)


def test_setting_up_takes_the_password_and_ends_the_other_logins(viewer):
    services.set_password(viewer, PASSWORD)
    browser, elsewhere = signed_in(viewer), signed_in(viewer)
    secret = browser.get("/account/codes/").context["secret"]
    code = pyotp.TOTP(secret).now()

    for wrong in ({"code": code, "password": "wrong"}, {"code": "0", "password": PASSWORD}):
        assert browser.post("/account/codes/", wrong).context["form"].errors
    shown = browser.post("/account/codes/", {"code": code, "password": PASSWORD}).context["codes"]

    assert (is_in(browser), is_in(elsewhere), len(set(shown))) == (True, False, 10)
    stored = str(Authenticator.objects.values()[0]) + str(dict(browser.session))
    assert not any(one in stored for one in (secret, shown[0], shown[0].replace("-", "")))
    assert not gets_in(viewer, code)


def test_a_password_alone_opens_nothing_and_each_code_works_once(admin):
    recovery, code = enrol(admin), pyotp.TOTP(SECRET).now()
    browser = give_password(admin, "/admin/roles/")

    closed = ["/", "/account/codes/", "/admin/", "/admin/access/user/", "/admin/login/"]
    assert {browser.get(path).status_code for path in closed} == {302}
    assert browser.get("/v1/audit").status_code == 401
    browser.post("/admin/login/", {"username": "admin", "password": PASSWORD})
    assert not is_in(browser)

    assert browser.post(CODE, {"code": f"{code[:3]} {code[3:]}"}).url == "/admin/roles/"
    assert is_in(browser)
    tried = [gets_in(admin, one) for one in (code, recovery[0].upper(), recovery[0])]
    assert tried == [False, True, False]

    renewed = browser.post("/account/codes/", {"code": recovery[1]}).context["codes"]
    assert (gets_in(admin, recovery[2]), gets_in(admin, renewed[0])) == (False, True)


def test_wrong_codes_lock_for_longer_each_time_and_an_admin_unlocks(viewer, admin):
    recovery, now = enrol(viewer), timezone.now()
    for wait in ("15 minutes", "30 minutes"):
        for _ in range(4):
            with refused("wrong_code"):
                codes.verify(viewer, "é", now=now)
        with refused("codes_locked", wait):
            codes.verify(viewer, "0", now=now)
        now += timedelta(minutes=15)

    assert not gets_in(viewer, recovery[0])
    assert "Unlock" in signed_in(admin).get(viewer.get_absolute_url()).text
    darwin("user", "unlock", "viewer")
    assert gets_in(viewer, recovery[0])
    assert len(audited("codes.locked")) == 2


def test_a_reset_and_a_link_leave_the_codes_in_the_way(viewer, admin, settings):
    recovery = enrol(viewer)
    waiting = give_password(viewer)
    services.reset(admin, viewer)
    assert waiting.post(CODE, {"code": recovery[0]}).url == "/login/"

    link, browser = services.password_link(admin, viewer), Client()
    settings.DARWIN_OIDC = provider = read_provider(VARIABLES)
    with refused("codes_on"):
        profile = OidcProfile("1", "somebody", "", ["staff"])
        sso.accept_link(provider, profile, viewer.public_id, viewer.link_epoch)
    assert browser.post(link, {"password": PASSWORD}).url == CODE
    assert not is_in(browser)
    browser.post(CODE, {"code": recovery[0]})
    assert is_in(browser)


def test_once_required_nobody_with_a_password_is_in_without_them(admin, viewer, guest, settings):
    settings.DARWIN_OIDC = provider = read_provider(VARIABLES)
    federated = signed_in(sso.admit(provider, OidcProfile("1", "designer", "", ["staff"])))
    services.set_password(viewer, PASSWORD)
    earlier = signed_in(viewer)
    with refused("own_codes_first"):
        codes.set_required(admin, True)
    recovery, own = enrol(admin), signed_in(admin)

    own.post("/admin/people/require-codes/", {"required": "yes"})

    assert (is_in(earlier), is_in(own), is_in(federated)) == (False, True, True)
    invited = Client()
    invited.post(services.password_link(admin, guest), {"password": PASSWORD})
    for browser in (give_password(viewer), invited):
        secret = browser.get(CODE).context["secret"]
        assert not is_in(browser)
        assert browser.post(CODE, {"code": pyotp.TOTP(secret).now()}).context["codes"]
        assert is_in(browser)

    own.post("/account/codes/", {"code": recovery[0], "off": "yes"})
    assert not is_in(own)
    assert give_password(admin).get(CODE).context["secret"] != SECRET


def test_an_admin_who_has_lost_everything_gets_back_from_the_command_line(admin):
    enrol(admin)
    codes.set_required(System.COMMAND_LINE, True)
    stolen = signed_in(admin)
    with refused("own_account"):
        codes.remove(admin, admin)

    darwin("user", "remove-codes", "admin")

    assert not is_in(stolen)
    assert give_password(admin).get(CODE).context["secret"]


@pytest.mark.slow
def test_codes_and_their_requirement_survive_a_backup(transactional_db, admin, settings, tmp_path):
    settings.DARWIN_HOME, settings.HARNESS_ROOT = tmp_path / "home", tmp_path / "home/harness"
    settings.DARWIN_HOME.mkdir()
    recovery = enrol(admin)
    codes.set_required(admin, True)

    darwin("backup", tmp_path / "backup.zip")
    call_command("flush", interactive=False)
    darwin("restore", tmp_path / "backup.zip")

    assert codes.are_required()
    restored = User.objects.get()
    tried = [gets_in(restored, one) for one in ("0", pyotp.TOTP(SECRET).now(), recovery[0])]
    assert tried == [False, True, True]
