from tests.support.delivery import contract, shop  # noqa: F401
