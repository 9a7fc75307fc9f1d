from single_node import check

__all__ = ["check"]
