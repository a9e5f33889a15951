"""Says which modules a run is likely to need, so that they can be imported before it starts."""

from collections.abc import Iterable

from reconciler.connectors.connecting import Address, module_of


def modules_for(urls: Iterable[str]) -> list[str]:
    addresses = [Address(url, "", is_source=False) for url in urls if not url.startswith("$")]
    with_arrow = len({address.connector for address in addresses}) > 1
    connectors = sorted({module_of(address, with_arrow) for address in addresses})
    pipeline = ["reconciler.replication.transfer.pipeline"] if with_arrow else []
    return [*pipeline, *connectors, "reconciler.replication.task"]
