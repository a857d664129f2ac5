"""The word for a password in languages other than English, as patterns to match in any case.

Words with a common second sense are left out, such as Spanish "clave" and Italian "parola".
"""

SPACED = (
    "(?:passwort|kennwort|wachtwoord|lösenord|passord|adgangskode|salasana|jelszó|hasło|lozinka"
    "|contrase[ñn]a|parolă|şifre|пароль|парола"
    "|mot[ _-]de[ _-]passe|palavra[ _-]passe|kata[ _-]sandi|mật[ _-]khẩu"
    "|(?<![a-z])(?:senha|heslo))"
)
"""Of languages that put a space between the word and what follows it."""

UNSPACED = "(?:密码|密碼|パスワード|暗証番号|비밀번호|รหัสผ่าน)"
