"""Files that look like secrets, which no model may see."""

import re

_NAME = re.compile(
    r"""(^|/)(
        \.env(rc)?(\.(?!(example|sample|template)$)[^/]*)? | \.(netrc|npmrc|pypirc|pgpass|htpasswd)
        | \.git-credentials | \.dev\.vars | id_(rsa|dsa|ecdsa|ed25519)
        | (credentials|secrets?)(\.(json|ya?ml|toml|ini))?
        | [^/]*\.(env|pem|key|p8|p12|pfx|jks|keystore|tfstate|tfvars)
    )$""",
    re.IGNORECASE | re.VERBOSE,
)
_TEXT = re.compile(
    r"""-----BEGIN[A-Z ]{0,30}PRIVATE[ ]KEY
    | \b(AKIA|ASIA)[0-9A-Z]{16}\b
    | \b(gh[pousr]_|github_pat_|glpat-|xox[abpr]-|[sr]k_live_|whsec_)[\w-]{20}
    | \bsk-(proj-|ant-|svcacct-)[\w-]{32} | \b(sk-|npm_|hf_)[A-Za-z0-9]{32}
    | \bSG\.[\w-]{22}\.[\w-]{22} | hooks\.slack\.com/services/T\w+/B\w+/\w{20}
    # A password in an address, and a long value with digits under a telling name.
    | ://[\w.-]{0,64}:(?=[^\s@/]{0,64}\d)[^\s@/${}<>]{8,64}@(?!localhost|127\.)
    | (?i:secret(_?key)?(_base)?|password|api_?key|(access|auth)_?token)["']?[ ]?[:=][ ]?
      ["'](?!/|https?:|[$#]?\{)(?=[^\s"']{0,200}\d)[^\s"']{20,200}["']""",
    re.VERBOSE,
)


def looks_secret(path: str, text: str = "") -> bool:
    return bool(_NAME.search(path) or _TEXT.search(text))
