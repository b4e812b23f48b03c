"""Parts, bills of materials and stock counts on an InvenTree server. Connecting needs the `inventree` extra."""

from partsight.inventree.bom import read_bom
from partsight.inventree.client import InvenTreeClient, InvenTreeError, is_configured
from partsight.inventree.pull import PullResult, pull_parts
from partsight.inventree.records import Location, RemotePart
from partsight.inventree.stock import StockLine, StockPlan, StockWriteError, plan_stock_count, write_stock_count

__all__ = [
    "InvenTreeClient",
    "InvenTreeError",
    "Location",
    "PullResult",
    "RemotePart",
    "StockLine",
    "StockPlan",
    "StockWriteError",
    "is_configured",
    "plan_stock_count",
    "pull_parts",
    "read_bom",
    "write_stock_count",
]
