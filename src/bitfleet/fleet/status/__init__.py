"""How a fleet is doing, from its reports alone. See docs/reports.md."""

from bitfleet.fleet.status.summary import FleetStatus, KnownModel, fleet_status

__all__ = ["FleetStatus", "KnownModel", "fleet_status"]
