"""The runs table, in a tracking server's UI or else in one of our own."""

from boaw_mlops.base.ports import LOOPBACK, check_port
from boaw_mlops.tracking.connection import server_address
from boaw_mlops.tracking.links import runs_link
from boaw_mlops.tracking.ui import become_ui


def show_runs(port: int) -> None:
    if address := server_address():
        print(runs_link(address))
    else:
        check_port(port)
        print(runs_link(f"http://{LOOPBACK}:{port}"), flush=True)
        become_ui(port)
