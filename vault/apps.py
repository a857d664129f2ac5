from django.apps import AppConfig

from darwin_site import registry


class VaultConfig(AppConfig):
    name = "vault"
    label = "vault"

    def ready(self) -> None:
        from darwin_site.access.hooks import domains_granted

        registry.routes.extend(["vault.urls", "vault.api.urls"])
        registry.navigation.add("vault.navigation.sections")
        domains_granted.add("vault.domains.grant")
