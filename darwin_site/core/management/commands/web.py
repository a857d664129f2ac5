from typing import Any

from django.core.management.base import CommandParser
from django.core.wsgi import get_wsgi_application
from django.db import connections

from darwin_site import addresses
from darwin_site.commands import DarwinCommand


class Command(DarwinCommand):
    help = "Run the web server alone."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=addresses.DEFAULT_PORT)
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on")
        parser.add_argument("--processes", type=int, default=1)

    def handle(self, *args: Any, host: str, port: int, processes: int, **options: Any) -> None:
        from gunicorn.app.base import BaseApplication

        class Server(BaseApplication):  # type: ignore[misc]
            def load_config(self) -> None:
                for name, value in {
                    "bind": f"{host}:{port}",
                    "workers": processes,
                    "threads": 8,
                    "graceful_timeout": 3,
                    "loglevel": "warning",
                    "control_socket_disable": True,
                }.items():
                    self.cfg.set(name, value)

            def load(self) -> Any:
                return get_wsgi_application()

        addresses.use_port(port)
        connections.close_all()  # forked processes must not share a connection
        Server().run()
