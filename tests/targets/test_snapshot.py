import pytest

from mutations.targets.contract import current_base
from mutations.targets.git import Repository
from mutations.targets.snapshot import Snapshot, take_snapshot
from tests.support.refusals import refused
from tests.support.repositories import FILES, make_repository

KEY = "-----BEGIN RSA " + "PRIVATE KEY-----"


def snapshot_of(shop, **options):
    repository = Repository(shop.path)
    return take_snapshot(repository, *current_base(repository), **options)


def test_context_comes_first_then_mutable_files_in_the_order_of_their_mentions(tmp_path):
    shop = make_repository(tmp_path, {"src/a.js": "search-box", "src/other.js": "/"})
    snapshot = snapshot_of(shop, mentions=["/products/:id", "/", "checkout", "search-box"])
    assert [file.path for file in snapshot.files] == ["src/cart.js", "src/menu.js", "src/a.js"]
    assert snapshot.files[0].text == FILES["src/cart.js"]
    assert snapshot.mutable_files == ["src/a.js", "src/cart.js", "src/menu.js", "src/other.js"]
    assert Snapshot.model_validate_json(snapshot.model_dump_json()) == snapshot


def test_the_hash_follows_only_the_source_that_is_shown(tmp_path):
    shop = make_repository(tmp_path)
    first = snapshot_of(shop).source_hash
    shop.commit({"README.md": "elsewhere"})
    assert snapshot_of(shop).source_hash == first
    shop.commit({"src/cart.js": "shown"})
    assert snapshot_of(shop).source_hash != first


def test_whatever_is_left_out_is_named_with_its_reason(tmp_path):
    files = {"src/big.js": "needle" * 50, "src/key.js": f"needle {KEY}", "src/z.js": "needle"}
    shop = make_repository(
        tmp_path, files | {"logo.png": b"\x89\0"}, contextPaths=["gone.js", "logo.png"]
    )
    snapshot = snapshot_of(shop, mentions=["needle"], limit=100)
    assert snapshot.files == [("src/z.js", "needle")]
    assert dict(snapshot.omitted) == {
        "gone.js": "missing",
        "logo.png": "binary",
        "src/big.js": "too_large",
        "src/key.js": "secret",
    }


def test_the_limit_holds_for_all_files_together(tmp_path):
    shop = make_repository(tmp_path, {"a": "x" * 60, "b": "x" * 60}, contextPaths=["b", "a"])
    assert snapshot_of(shop, limit=100).omitted == [("a", "too_large")]


@pytest.mark.parametrize(
    ("path", "text"),
    [("src/.env.production", "A=1"), ("src/tls.PEM", ""), ("src/ci.js", "ghp_" + "a1" * 18)],
)
def test_a_secret_in_the_context_is_refused(tmp_path, path, text):
    shop = make_repository(tmp_path, {path: text, "src/.env.example": ""}, contextPaths=["src"])
    with refused("secret_in_context", path):
        snapshot_of(shop)
