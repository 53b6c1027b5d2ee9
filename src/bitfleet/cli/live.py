"""`bitfleet live`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bitfleet.method_reference import DEFAULT_METHOD

if TYPE_CHECKING:
    from bitfleet.live.server import PageServer

DEFAULT_PORT = 8462  # fixed, since a browser keeps a page's lessons under its address and port


def live_command(
    model: Annotated[
        Path | None, typer.Argument(help="A binary or int8 model. By default one that knows no class yet.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = DEFAULT_PORT,
    lan: Annotated[
        bool, typer.Option("--lan", help="Serve a phone on the same network, and show a QR code.")
    ] = False,
    address: Annotated[
        str | None, typer.Option(metavar="IP", help="With --lan: which of this computer's addresses to use.")
    ] = None,
    method: Annotated[
        str | None, typer.Option(help=f"How to adapt; 'source' does not.  [default: {DEFAULT_METHOD}]")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page here, unless --lan is given.")] = True,
) -> None:
    """Classify and teach from a webcam or a phone, in its browser. No frame leaves the device."""
    import threading
    import webbrowser
    from contextlib import suppress

    from bitfleet.errors import BitfleetError
    from bitfleet.live import site_files
    from bitfleet.live.server import PageServer

    if address and not lan:
        raise BitfleetError("--address needs --lan")
    files = site_files(model, method and method.strip().lower())
    with _serve_phone(files, port, address) if lan else PageServer(files, port) as server:
        print(f"Open {server.url}\nPress Ctrl-C to stop.", flush=True)
        if browser and not lan:
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        with suppress(KeyboardInterrupt):
            server.serve_forever()


def _serve_phone(files: dict[str, bytes], port: int, address: str | None) -> "PageServer":
    import segno

    from bitfleet.live.lan import checked_address, lan_addresses, self_signed
    from bitfleet.live.server import PageServer

    chosen, *others = [checked_address(address)] if address else lan_addresses()
    server = PageServer(files, port, chosen, self_signed(chosen))
    can_draw_blocks = sys.stdout.encoding.lower().startswith("utf")
    segno.make_qr(server.url).terminal(compact=can_draw_blocks, border=2)
    print("Scan this with a phone on the same network. Its browser will warn of the certificate, which this")
    print("computer has just made for itself: choose to go on.")
    if others:
        print(f"If the phone gets no answer, try --address {' or '.join(others)}.")
    return server
