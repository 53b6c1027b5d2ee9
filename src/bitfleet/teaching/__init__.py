"""Putting lessons into a model: from a site's photos, and from what devices were taught."""

from bitfleet.teaching.teach import Teaching, teach

__all__ = ["Teaching", "teach"]
