"""An OpenID provider on loopback that keeps the documented rules of Entra ID, or of Google."""

import json
import time
import uuid
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

from authlib.oauth2.rfc7636 import create_s256_code_challenge
from django.test import Client
from joserfc import jwt
from joserfc.jwk import RSAKey

from tests.support.http import serving

KEY = RSAKey.generate_key(2048, {"kid": "one"})


class Provider:
    scopes = ("openid", "profile", "email")
    userinfo = "/v1/userinfo"

    def __init__(self):
        self.url, self.person, self.asked = "", {}, []

    def sign_in(self, **person):
        """Follow the redirects as a browser would. Returns it, and Darwin's last answer."""
        self.person, self.asked, browser = person, [], Client()
        reply = browser.get("/login/sso/")
        while reply.get("Location", "").startswith(self.url):
            self.asked.append(dict(parse_qsl(urlsplit(reply["Location"]).query)))
            is_known = set(self.granted) <= set(self.scopes)
            answer = {"code": "code"} if is_known else {"error": "invalid_scope"}
            reply = browser.get(
                "/login/sso/callback/", {"state": self.asked[-1]["state"], **answer}
            )
        return browser, reply

    @property
    def granted(self):
        return self.asked[-1]["scope"].split()

    def describe(self):
        paths = {"authorization_endpoint": "/auth", "token_endpoint": "/token", "jwks_uri": "/keys"}
        paths |= {"issuer": "", "userinfo_endpoint": self.userinfo}
        return {name: self.url + path for name, path in paths.items()}

    def answer(self, request):
        body = request.rfile.read(int(request.headers.get("Content-Length", 0))).decode()
        if request.path == "/.well-known/openid-configuration":
            return 200, self.describe() | {"scopes_supported": self.scopes[:3]}
        if request.path == "/keys":
            return 200, {"keys": [KEY.as_dict(private=False)]}
        if request.path == "/token":
            return self.token(dict(parse_qsl(body)))
        if request.headers["Authorization"] != "Bearer access":
            return 401, {"error": "invalid_token"}
        if request.path == self.userinfo:  # neither of them names groups here
            return 200, {"sub": self.person["sub"]}
        return self.other(request.path, body)

    def token(self, form):
        asked, now = self.asked[-1], int(time.time())
        if create_s256_code_challenge(form["code_verifier"]) != asked["code_challenge"]:
            return 400, {"error": "invalid_grant"}
        claims = {"iss": self.url, "aud": asked["client_id"], "nonce": asked["nonce"]}
        claims |= {"iat": now, "exp": now + 60, **self.claims()}
        token = jwt.encode({"alg": "RS256", "kid": "one"}, claims, KEY)
        return 200, {"id_token": token, "access_token": "access", "scope": asked["scope"]}

    def other(self, path, body):
        return 404, {"error": "not_found"}


class Google(Provider):
    def claims(self):
        """It has no groups. `hd` is only for an account that a Workspace manages."""
        return {name: value for name, value in self.person.items() if name != "groups"}


class Entra(Provider):
    scopes = (*Provider.scopes, "User.Read")
    userinfo = "/oidc/userinfo"
    graph_is_down = False

    def describe(self):
        return super().describe() | {"msgraph_host": urlsplit(self.url).netloc}

    def claims(self):
        claims = dict(self.person)
        groups = claims.pop("groups")
        if len(groups) <= 200:
            return claims | ({"groups": groups} if groups else {})
        retired = {"src1": {"endpoint": f"{self.url}/users/1/getMemberObjects"}}
        return claims | {"_claim_names": {"groups": "src1"}, "_claim_sources": retired}

    def other(self, path, body):
        if path != "/v1.0/me/checkMemberGroups":
            return super().other(path, body)
        if self.graph_is_down:
            return 503, {"error": {"code": "serviceNotAvailable"}}
        if "User.Read" not in self.granted:
            return 403, {"error": {"code": "Authorization_RequestDenied"}}
        wanted = json.loads(body)["groupIds"]
        try:
            assert len(list(map(uuid.UUID, wanted))) <= 20
        except (ValueError, AssertionError):
            return 400, {"error": {"code": "Request_BadRequest"}}
        return 200, {"value": [group for group in wanted if group in self.person["groups"]]}


@contextmanager
def running(provider):
    def answer(request):
        status, document = provider.answer(request)
        return status, {}, json.dumps(document).encode()

    with serving(answer) as provider.url:
        yield provider
