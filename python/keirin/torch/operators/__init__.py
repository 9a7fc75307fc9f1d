"""The translators, which list themselves in `call.OPERATORS`."""

from . import factories, images, indexing, norms, pointwise, products, reductions, views

__all__ = [
    "factories",
    "images",
    "indexing",
    "norms",
    "pointwise",
    "products",
    "reductions",
    "views",
]
